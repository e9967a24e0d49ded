import { readRunView } from "run-output-stream/client";

const [log, form, field, notice] = ["log", "form", "text", "notice"].map((id) => document.getElementById(id));
sessionStorage.chat ??= crypto.randomUUID();
const chat = `chats/${sessionStorage.chat}`;
const runUrl = () => `${chat}/runs/${turns.at(-1).runId}`;
const tell = (message) => notice.replaceChildren(message);
const offline = () => tell("The server cannot be reached. Try again.");
let turns = [];
/** Set while a run is in flight. Resolves once its id is known. */
let request;

form.onsubmit = (event) => {
  event.preventDefault();
  post("messages", { text: field.value, seen: turns.length });
};
field.oninput = () => tell(field.value.length > 4000 ? "A message can have at most 4,000 characters." : "");
document.onclick = ({ target }) => {
  if (!target.matches("button")) return;
  const { callId } = target.parentElement;
  if (callId) post("decisions", { runId: turns.at(-1).runId, callId, approve: target.value === "yes" });
  if (target.matches("nav *")) post("messages", { text: target.textContent, seen: turns.length });
  // The reading goes on to the run's last record, which tells what its tools did.
  if (target.id === "stop") request.then(() => fetch(runUrl(), { method: "DELETE" })).catch(offline);
  field.focus();
};
load();

async function load() {
  turns = (await fetch(chat).then((response) => response.json(), offline)) ?? turns;
  return turns.at(-1)?.live ? watch(fetch(runUrl())) : draw();
}

function post(route, body) {
  const init = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  watch(fetch(`${chat}/${route}`, init), body.text);
}

/** Shows the run that answers a request. A message leaves the field only once the server has taken it. */
async function watch(sent, text) {
  request = sent.catch(offline);
  draw(true);
  const response = await request;
  if (response?.ok) {
    if (text) turns.push({ text });
    if (text && field.value.startsWith(text)) field.value = field.value.slice(text.length);
    const turn = Object.assign(turns.at(-1), { runId: response.headers.get("Run-Id") });
    const resume = (after, signal) => fetch(`${runUrl()}?after=${after}`, { signal });
    tell("");
    draw(true);
    for await (turn.view of readRunView(response, { from: turn.view, resume })) draw();
  } else if (response) tell((await response.json().catch(() => ({}))).error ?? "That failed. Try again.");
  request = undefined;
  return response?.status === 409 ? load() : draw();
}

function draw(isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 8) {
  const things = turns.flatMap((turn) => (turn.view ? [turn, ...turn.view.parts, turn.view] : turn));
  while (log.children.length > things.length) log.lastChild.remove();
  for (const [index, thing] of things.entries()) {
    const old = log.children[index] ?? log.appendChild(make("div"));
    // An unchanged part keeps its identity, so its row can stay, unless a later message has overtaken its card.
    if (old.thing !== thing || old.matches(".awaiting_approval"))
      old.replaceWith(Object.assign(toRow(thing), { thing }));
  }
  for (const each of document.querySelectorAll("button"))
    each.disabled = each.id === "stop" ? !request : request;
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

/** Returns the row of a user's turn, of a part, or of a view's ending. */
function toRow(thing) {
  if (thing.type === "tool") return toToolRow(thing);
  if (thing.status) return make("div", thing.status, describeEnding(thing));
  const row = make("div", thing.type ?? "user", thing.text ?? `Handed over to ${thing.name}`);
  for (const { url = "", title, filename } of thing.citations ?? []) {
    const link = /^https?:\/\//i.test(url) && { href: url, target: "_blank", rel: "noreferrer" };
    row.append(Object.assign(make(link ? "a" : "span", "source", title || filename || url), link));
  }
  return row;
}

function toToolRow(part) {
  const isIgnored = part.state === "awaiting_approval" && !turns.at(-1).view?.parts.includes(part);
  const state = isIgnored ? "not_run" : part.state;
  const detail = JSON.stringify(state === "running" ? part.data : part.output) ?? "";
  const call = `${part.name}(${JSON.stringify(part.arguments) ?? ""})`;
  const row = make("div", `tool ${state}`, `${call}\n${state.replace("_", " ")} ${detail}`);
  const card = document.getElementById("card").content.firstElementChild.cloneNode(true);
  if (state === "awaiting_approval") row.append(Object.assign(card, { callId: part.callId }));
  return row;
}

function describeEnding({ status, error, finishReason = "stop" }) {
  if (status === "stopped") return "Stopped.";
  if (status === "cut" || error?.code === "http_status") return "The connection was lost. Ask again.";
  if (status === "completed" && finishReason !== "stop") return `This may be incomplete (${finishReason}).`;
  return error?.message;
}

/** Content is set as text, so nothing from the model or a tool can become HTML. */
function make(tag, className = "", textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent, dir: "auto" });
}
