import { createBrowserToolRunner, createChatConnection, readRunView } from "run-output-stream/client";
import { drawTurns } from "./draw.js";

/** The page's own words for some refusals, by their code. The others show the server's sentence. */
const REFUSALS = {
  too_large: "That message is too long.",
  turn_running: "Your message was not sent, because another was still being answered.",
};

const [log, form, field, notice] = ["log", "form", "text", "notice"].map((id) => document.getElementById(id));
localStorage.chat ??= crypto.randomUUID();
const chat = `chats/${localStorage.chat}`;

/** What the server has, and the user's messages that it has yet to confirm. */
let [turns, unconfirmed] = [[], []];
/** The request that is on its way, and the sentence of the last one that was refused. */
let [sending, problem] = [undefined, ""];
/** Names the turn that the user has stopped, by its own id or by its message's. */
let stoppedId;
let [link, loading, following] = [{}, Promise.resolve(), undefined];

const connection = createChatConnection({
  storage: sessionStorage,
  onChange(state) {
    link = state;
    draw();
  },
});
const runBrowserTools = createBrowserToolRunner({
  get_time_zone: () => Intl.DateTimeFormat().resolvedOptions().timeZone,
});

form.onsubmit = (event) => {
  event.preventDefault();
  if (!field.value.trim()) return report({ message: "Write a message first." });
  say(field.value);
  field.value = "";
};
field.oninput = () => report({ message: "" });
document.onclick = ({ target, detail: clicks }) => {
  if (!target.matches("button")) return;
  field.focus();
  if (clicks > 1) return;
  const { approvalId } = target.parentElement;
  if (approvalId) decide(approvalId, target.value === "yes");
  if (target.matches("nav *")) say(target.textContent);
  if (target.id === "stop" || (target.id === "new" && isBusy())) stop();
  if (target.id === "new") {
    localStorage.removeItem("chat");
    location.reload();
  }
};
field.focus();
load();

async function say(content) {
  // The server runs a message's id only once, so the connection can send it again safely.
  const message = { id: crypto.randomUUID(), content };
  unconfirmed.push(message);
  await post({ message });
  unconfirmed = unconfirmed.filter((other) => other !== message);
  if (!isSaved(message)) field.value = [content, field.value].filter(Boolean).join(" ");
  draw();
}

function decide(approvalId, approved) {
  stoppedId = undefined;
  post({ decisions: [{ approvalId, approved }] });
}

/** Sends a request. Whatever comes of it, the page then shows what the server has. */
async function post(request) {
  [sending, problem] = [request, ""];
  draw(!request.results);
  const init = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(request),
  };
  const response = await connection.fetch(chat, init).catch(report);
  await load();
  if (response && request.message && !isSaved(request.message)) {
    // A message that an input guardrail blocks is in no turn, so only its reply says why.
    for await (const { error } of readRunView(response)) if (error) report(error);
  } else response?.body.cancel().catch(() => {});
  if (sending === request) sending = undefined;
  draw();
}

function stop() {
  stoppedId = sending?.message?.id ?? turns.at(-1).id;
  sending = undefined;
  connection.stop(`${chat}/stream?turnId=${encodeURIComponent(stoppedId)}`).then(load, report);
}

/** Loads the turns. Each load waits for the one before, so that an old reply cannot replace a newer one. */
function load() {
  loading = loading
    .then(async () => {
      const loaded = await (await connection.fetch(chat)).json();
      if (loaded.length === 0 && turns.length > 0) problem = "The server has forgotten this chat.";
      turns = loaded;
      following?.abort();
      following = new AbortController();
      if (turns.length > 0) follow(turns.at(-1), following.signal).catch(report);
      draw();
    })
    .catch(report);
  return loading;
}

/** Follows a turn to its end, and answers the browser tools that it then waits for. */
async function follow(turn, signal) {
  if (turn.view.status === "running") {
    const response = await connection.fetch(`${chat}/stream`, { signal });
    // Another tab may have begun the next turn meanwhile.
    if (response.headers.get("Run-Id") !== turn.id) return load();
    const resume = (after, request) => fetch(`${chat}/stream?after=${after}`, { signal: request });
    for await (const view of readRunView(response, { resume, signal, silenceMs: 5000 })) {
      if (signal.aborted) return;
      if (view.status === "cut") return load();
      turn.view = view;
      draw();
    }
  }
  if (!awaitsBrowser()) return;
  const results = await runBrowserTools(turn);
  if (results.length > 0 && awaitsBrowser() && turns.at(-1).id === turn.id)
    post({ results, turnId: turn.id });
}

function report({ name, code, message }) {
  if (name === "AbortError") return;
  problem = REFUSALS[code] ?? message;
  draw();
}

function isSaved({ id }) {
  return turns.some(({ message }) => message?.id === id);
}

function awaitsBrowser() {
  const { id, message, view } = turns.at(-1) ?? {};
  const isStopped = stoppedId && [id, message?.id].includes(stoppedId);
  return !isStopped && Boolean(view?.parts.some(({ state }) => state === "awaiting_result"));
}

/** During a Stop, the next message can be sent already. The connection makes it wait. */
function isBusy() {
  return Boolean(sending) || awaitsBrowser() || (turns.at(-1)?.view.status === "running" && !link.isStopping);
}

/** The notice is worked out from the present state, so it goes when its cause does. */
function describeState() {
  const isAway = link.isRetrying || turns.at(-1)?.view.reconnecting;
  if (link.isStopping)
    return isAway ? "The server is not answering. The run will stop once it does." : "Stopping…";
  return isAway ? "The server is not answering. Still trying…" : problem;
}

function draw(toEnd) {
  if (notice.textContent !== describeState()) notice.textContent = describeState();
  const waiting = unconfirmed.filter((message) => !isSaved(message));
  drawTurns(
    log,
    [...turns, ...waiting.map((message) => ({ message, view: { status: "running", parts: [] } }))],
    toEnd,
  );
  const busy = isBusy();
  for (const button of document.querySelectorAll("button:not(#new)"))
    button.disabled = button.id === "stop" ? !busy : busy;
}
