import { createBrowserToolRunner, describeWait, openChat, readRunView } from "run-output-stream/client";
import { chatIdFromAddress, goToNewChat } from "./address.js";
import { drawTurns } from "./draw.js";

/** The page's own words for some refusals, by their code. The others show the server's sentence. */
const REFUSALS = {
  too_large: "That message is too long.",
  turn_running: "Your message was not sent, because another was still being answered.",
  chat_changed: "The chat has gone on in another tab, so nothing was sent. Here is the latest.",
};

const log = document.getElementById("log");
const field = document.getElementById("text");
const notice = document.getElementById("notice");
const url = `chats/${chatIdFromAddress()}`;

/** The turns that the server has. */
let turns = [];
let hasLoaded = false;
/** The user's messages that are on their way. */
let unconfirmed = [];
/** The request that is on its way. */
let sending;
/** What the connection is waiting for. */
let waiting = {};
/** What went wrong last, until the user does something else. */
let problem = "";

const runBrowserTools = createBrowserToolRunner({
  get_time_zone: () => Intl.DateTimeFormat().resolvedOptions().timeZone,
});

const chat = openChat(url, {
  storage: sessionStorage,
  // The server sends a heartbeat every 2 seconds.
  silenceMs: 5000,
  onLoad: show,
  onError: report,
  onUnsent({ text }) {
    field.value = field.value ? `${text} ${field.value}` : text;
    tell(problem || "Your message was not sent.");
  },
  onChange(state) {
    waiting = state;
    draw();
  },
});

document.getElementById("form").onsubmit = (event) => {
  event.preventDefault();
  if (!field.value.trim()) return tell("Write a message first.");
  say(field.value);
  field.value = "";
};
field.oninput = () => tell("");
document.onclick = ({ target, detail: clicks }) => {
  if (!target.matches("button")) return;
  // A pressed button is disabled or removed, which would lose the focus.
  field.focus();
  if (clicks > 1) return;
  if (target.id === "new") goToNewChat();
  else if (target.id === "stop") stop();
  else if (target.matches("nav *")) say(target.textContent);
  else if (target.matches(".approval *")) decide(target.parentElement.approvalId, target.value === "yes");
};
field.focus();
draw();

async function say(text) {
  // The server runs a message's id only once, so the connection can send it again safely.
  const message = { id: crypto.randomUUID(), content: text };
  // A message that is being stopped may or may not reach the chat, so the page cannot say what it has seen last.
  const lastSeen = unconfirmed.length === 0 ? turns.at(-1)?.id : undefined;
  chat.keep({ id: message.id, text });
  unconfirmed.push(message);
  await post({ message, lastSeen });
  unconfirmed = unconfirmed.filter((other) => other !== message);
  draw();
}

function decide(approvalId, approved) {
  post({ decisions: [{ approvalId, approved }] });
}

function stop() {
  const turnId = sending?.message?.id ?? turns.at(-1)?.id;
  sending = undefined;
  if (turnId) chat.stop(turnId);
}

/** Sends a request. Whatever comes of it, the page then shows what the server has. */
async function post(request) {
  sending = request;
  problem = "";
  draw({ toEnd: !request.results });
  const init = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(request),
  };
  const reply = await chat.fetch(url, init).catch(report);
  await chat.load();
  if (reply && request.message && !isSaved(request.message)) await reportIfBlocked(reply);
  else reply?.body?.cancel().catch(() => {});
  if (sending === request) sending = undefined;
  draw();
}

/** A message that an input guardrail blocks is in no turn, so only its reply says why. */
async function reportIfBlocked(reply) {
  for await (const { error } of readRunView(reply)) {
    if (error?.code === "guardrail_tripped") report(error);
  }
}

/** Shows the turns that the server has, and takes up the last one if it is not over. */
function show(saved, signal) {
  const shown = turns.at(-1);
  turns = saved;
  hasLoaded = true;
  if (shown && !saved.some(({ id }) => id === shown.id)) explainLoss(shown);
  draw();

  const last = turns.at(-1);
  if (last?.view.status === "running") follow(last, signal).catch(report);
  else if (awaitsBrowser()) answerBrowserTools(last);
}

function explainLoss({ view: { error } }) {
  if (error?.code === "guardrail_tripped") problem = error.message;
  else if (turns.length === 0) problem = "The server has forgotten this chat.";
}

/** Draws a turn until it ends or its connection is cut, and then loads the chat again. */
async function follow(turn, signal) {
  const response = await chat.fetch(`${url}/stream`, { signal });
  // Another tab may have begun the next turn meanwhile.
  if (response.headers.get("Run-Id") === turn.id) {
    for await (const view of readRunView(response, { signal })) {
      if (signal.aborted || view.status === "cut") break;
      turn.view = view;
      draw();
    }
  }
  if (!signal.aborted) chat.load();
}

async function answerBrowserTools(turn) {
  const results = await runBrowserTools(turn);
  const isStillAwaited = awaitsBrowser() && turns.at(-1).id === turn.id;
  if (results.length > 0 && isStillAwaited) post({ results, turnId: turn.id });
}

function report({ name, code, message }) {
  if (name !== "AbortError") tell(REFUSALS[code] ?? message);
}

function tell(sentence) {
  problem = sentence;
  draw();
}

function isSaved({ id }) {
  return turns.some(({ message }) => message?.id === id);
}

function awaitsBrowser() {
  const parts = turns.at(-1)?.view.parts ?? [];
  return !waiting.isStopping && parts.some(({ state }) => state === "awaiting_result");
}

/** During a Stop, the next message can be sent already. The connection makes it wait. */
function isBusy() {
  const isRunning = turns.at(-1)?.view.status === "running" && !waiting.isStopping;
  return sending !== undefined || isRunning || awaitsBrowser();
}

function draw({ toEnd = false } = {}) {
  // That an answer is slow matters less than why the user's own message was refused.
  const wait = describeWait({ ...waiting, isStalled: waiting.isStalled && !problem });
  // A screen reader reads the notice out whenever it is set.
  if (notice.textContent !== (wait || problem)) notice.textContent = wait || problem;
  notice.className = wait ? "waiting" : "";

  const pending = unconfirmed.filter((message) => !isSaved(message));
  const pendingTurns = pending.map((message) => ({ message, view: { status: "running", parts: [] } }));
  drawTurns(log, [...turns, ...pendingTurns], toEnd);

  const busy = isBusy();
  document.getElementById("stop").disabled = !busy;
  for (const button of document.querySelectorAll("button:not(#new, #stop)")) {
    button.disabled = busy || !hasLoaded;
  }
}
