import { readRunView } from "run-output-stream/client";
import { drawTurns } from "./draw.js";

const [log, form, field, notice] = ["log", "form", "text", "notice"].map((id) => document.getElementById(id));
const [OFFLINE, TOO_LONG] = [
  "The server cannot be reached. Try again.",
  "A message can have at most 4,000 characters.",
];
sessionStorage.chat ??= crypto.randomUUID();
const chat = `chats/${sessionStorage.chat}`;
const notify = (message) => notice.replaceChildren(message);
const withdraw = (message) => notice.textContent === message && notify("");
const lastView = () => turns.at(-1)?.view;
let turns = [];
/** Each is a promise while it is under way. */
let [posting, stopping] = [];
/** Aborts the following of the latest turn. */
let watcher;
/** A message that may not have arrived. It keeps its id, so that sending it again runs nothing twice. */
let unconfirmed;

form.onsubmit = async (event) => {
  event.preventDefault();
  const text = field.value;
  if (text.length > 4000) return notify(TOO_LONG);
  if (!text.trim()) return notify("Write a message first.");
  await say(text, () => field.value.startsWith(text) && field.setRangeText("", 0, text.length, "preserve"));
};
field.oninput = () => {
  for (const message of [TOO_LONG, "Write a message first."]) withdraw(message);
  if (field.value.length > 4000) notify(TOO_LONG);
};
document.onclick = ({ target, detail: clicks }) => {
  if (!target.matches("button")) return;
  field.focus();
  if (clicks > 1) return;
  const { approvalId } = target.parentElement;
  if (approvalId) post({ decisions: [{ approvalId, approved: target.value === "yes" }] });
  if (target.matches("nav *")) say(target.textContent);
  if (target.id === "stop") stop();
};
watch();

async function say(content, onTaken) {
  if (unconfirmed?.content !== content) unconfirmed = { id: crypto.randomUUID(), content };
  await post({ message: unconfirmed }, () => {
    unconfirmed = undefined;
    onTaken?.();
  });
}

/** Sends a request. Whatever comes of it, the page then shows what the server has. */
async function post(request, onTaken) {
  if (stopping) await stopping;
  if (posting) return;
  posting = (async () => {
    const init = {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(request),
    };
    const response = await fetch(chat, { ...init, signal: AbortSignal.timeout(10_000) }).catch(() => {});
    if (response?.ok) onTaken?.();
    notify(
      response?.ok
        ? ""
        : response
          ? ((await response.json().catch(() => ({}))).error ?? "That failed. Try again.")
          : OFFLINE,
    );
    if (response?.ok) response.body.cancel().catch(() => {});
    await watch();
  })().finally(() => {
    posting = undefined;
    draw();
  });
  draw(true);
}

/** Cancels the run. Its last records say what its tools did, and without a server the page is freed all the same. */
function stop() {
  const cancelled = Promise.resolve(posting).then(() => fetch(`${chat}/stream`, { method: "DELETE" }));
  const late = new Promise((_, reject) => setTimeout(reject, 3000));
  stopping = Promise.race([cancelled, late])
    .catch(() => {
      watcher.abort();
      if (lastView()?.status === "running")
        turns.at(-1).view = { ...lastView(), status: "cut", error: { message: "The connection was lost." } };
      notify(OFFLINE);
      watch();
    })
    .finally(() => {
      stopping = undefined;
      draw();
    });
  draw();
}

/** Loads the turns, and resolves. It goes on to follow a running one, and tries again while the server is away. */
async function watch() {
  watcher?.abort();
  watcher = new AbortController();
  const { signal } = watcher;
  const again = () => setTimeout(() => signal.aborted || watch(), 1000);
  const loaded = await fetch(chat, { signal: AbortSignal.any([signal, AbortSignal.timeout(5000)]) })
    .then((response) => (response.ok ? response.json() : undefined))
    .catch(() => {});
  if (signal.aborted) return;
  if (!loaded) {
    notify(OFFLINE);
    return again();
  }
  if (loaded.length === 0 && turns.length > 0) notify("The server has forgotten this chat.");
  for (const message of [OFFLINE, "Reconnecting…"]) withdraw(message);
  turns = loaded;
  draw();
  if (lastView()?.status === "running") follow(turns.at(-1), signal).catch(again);
}

async function follow(turn, signal) {
  const resume = (after, request) => fetch(`${chat}/stream?after=${after}`, { signal: request });
  const response = await resume(0, signal);
  // Another tab may have begun the next turn meanwhile.
  if (response.headers.get("Run-Id") !== turn.id) return watch();
  for await (const view of readRunView(response, { resume, signal, silenceMs: 5000 })) {
    if (signal.aborted) return;
    turn.view = view;
    if (view.reconnecting) notify("Reconnecting…");
    else withdraw("Reconnecting…");
    draw();
  }
  withdraw("The last message is still being answered.");
  if (["truncated", "http_status"].includes(turn.view.error?.code)) watch();
}

function draw(toEnd) {
  drawTurns(log, turns, toEnd);
  // During a Stop, a message can be sent already, and waits for it.
  const isBusy = !stopping && (Boolean(posting) || lastView()?.status === "running");
  for (const button of document.querySelectorAll("button"))
    button.disabled = button.id === "stop" ? !isBusy : isBusy;
}
