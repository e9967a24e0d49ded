import { readRunOutput } from "run-output-stream/client";

const [log, form, text, send, stop, suggestions] = ["log", "form", "text", "send", "stop", "suggestions"].map(
  (id) => document.getElementById(id),
);
const chatId = crypto.randomUUID();
/** The rows of the calls that have no output yet. A call's output may come in a later turn, after approval. */
const openCalls = new Map();
let turn;

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (turn || !text.value.trim()) return;
  say(text.value);
  form.reset();
});
suggestions.addEventListener("click", ({ target }) => {
  if (!turn && target.matches("button")) say(target.textContent);
});
stop.addEventListener("click", () => turn?.abort());

function say(message) {
  add("user", message);
  takeTurn("messages", { text: message });
}

async function takeTurn(route, body) {
  for (const card of log.querySelectorAll(".approval")) card.remove();
  setTurn(new AbortController());
  const messages = [];
  try {
    const response = await fetch(`chats/${chatId}/${route}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: turn.signal,
    });
    if (response.status >= 400 && response.status < 500) add("failure", (await response.json()).error);
    else
      for await (const record of readRunOutput(response))
        show(record, messages, response.headers.get("Turn-Id"));
  } catch (error) {
    showError(error, messages);
  } finally {
    setTurn(undefined);
  }
}

function show(record, messages, turnId) {
  switch (record.type) {
    case "message_start":
      messages.push(add("assistant"));
      break;
    case "text_delta":
      messages.at(-1).append(record.delta);
      break;
    case "reasoning_delta":
      (log.lastElementChild.matches(".reasoning") ? log.lastElementChild : add("reasoning")).append(
        record.delta,
      );
      break;
    case "agent_updated":
      add("note", `Handed over to ${record.agent.name}`);
      break;
    case "tool_call":
      openCalls.set(record.item.callId, add("tool", describeCall(record.item)));
      break;
    case "tool_output": {
      const row = openCalls.get(record.item.callId) ?? add("tool", record.item.name);
      openCalls.delete(record.item.callId);
      row.classList.add("done");
      row.append(`\n  ${JSON.stringify(record.output ?? null)}`);
      break;
    }
    case "completed":
      if (messages.length === 0 && record.finalOutput) add("assistant", record.finalOutput);
      if (!["stop", "approval_required"].includes(record.finishReason)) {
        add("note", `The answer may be incomplete (${record.finishReason}).`);
      }
      for (const call of record.interruptions) askApproval(call, turnId);
  }
  log.scrollTop = log.scrollHeight;
}

function showError(error, messages) {
  if (error.name === "AbortError") return add("note", "Stopped.");
  // fetch throws a TypeError when it cannot reach the server at all.
  if (error.code === "truncated" || error instanceof TypeError) {
    return add("cut", "The connection was lost, so this answer may be incomplete.");
  }
  if (error.code === "guardrail_tripped") for (const message of messages) message.remove();
  add("failure", error.message);
}

function askApproval(call, turnId) {
  const card = add("approval", `Allow ${describeCall(call)}?\n`);
  for (const approve of [true, false]) {
    const button = card.appendChild(document.createElement("button"));
    button.textContent = approve ? "Approve" : "Reject";
    button.classList.toggle("primary", approve);
    button.addEventListener(
      "click",
      () => turn || takeTurn("decisions", { turnId, callId: call.callId, approve }),
    );
  }
}

function describeCall(call) {
  return `${call.name}(${JSON.stringify(call.arguments)})`;
}

/** Adds a row. Its content is set as text, so nothing from the model or a tool can become HTML. */
function add(className, textContent = "") {
  const row = log.appendChild(Object.assign(document.createElement("div"), { className, textContent }));
  log.scrollTop = log.scrollHeight;
  return row;
}

function setTurn(controller) {
  turn = controller;
  send.disabled = Boolean(turn);
  stop.disabled = !turn;
}
