// The real clients of the two protocols, without React.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { HttpAgent } from "@ag-ui/client";
import * as ai6 from "ai";
import * as ai7 from "ai7";
import { sendSse } from "run-output-stream";
import { agUi } from "run-output-stream/ag-ui";
import { uiMessages } from "run-output-stream/ai-sdk";
import { listen } from "./resources.js";

export const aiVersions = { "ai 6": ai6, "ai 7": ai7 };

/** Returns what `useChat` wraps. It sends decisions by itself, once every call has one. */
export function openUseChat(ai, api, { messages = [], resume: _, ...options } = {}) {
  const state = {
    status: "ready",
    messages,
    pushMessage: (message) => state.replaceMessage(state.messages.length, message),
    popMessage: () => Object.assign(state, { messages: state.messages.slice(0, -1) }),
    replaceMessage: (index, message) =>
      Object.assign(state, { messages: state.messages.toSpliced(index, 1, structuredClone(message)) }),
    snapshot: structuredClone,
  };
  const transport = new ai.DefaultChatTransport({ api });
  return new (class extends ai.AbstractChat {})({ state, transport, ...options });
}

/** Returns an AG-UI agent that keeps the events of its latest run. */
export function openAgUi(url, options) {
  const agent = new HttpAgent({ url, ...options });
  const play = async (parameters) => {
    agent.events = [];
    await agent.runAgent(parameters, { onEvent: ({ event }) => void agent.events.push(event) });
  };
  const say = (content, parameters) => {
    agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return play(parameters);
  };
  return Object.assign(agent, { play, say });
}

export const toolParts = (message) =>
  message.parts.filter(({ type }) => type.startsWith("tool-") || type === "dynamic-tool");

const UI_STATES = {
  "output-available": "ok",
  "approval-requested": "awaiting_approval",
  "output-error": "error",
  "output-denied": "error",
  "input-available": "open",
};
const joined = (parts, type, key = "text") =>
  parts.map((part) => (part.type === type || part.role === type ? (part[key] ?? "") : "")).join("");

/** Restates our own view as the text, the calls and the ending that every client must have. */
export function summarize({ parts, status }) {
  const inner = (list) =>
    list.flatMap((part) =>
      part.parts
        ? [...part.parts.filter(({ state }) => state === "awaiting_approval"), ...inner(part.parts)]
        : [],
    );
  const stateOf = ({ state }) =>
    ["ok", "awaiting_approval"].includes(state)
      ? state
      : status === "approval_required" && state === "unknown"
        ? "open"
        : "error";
  const calls = [...parts.filter(({ type }) => type === "tool"), ...inner(parts)].map(
    (part) => `${part.namespace ? `${part.namespace}.` : ""}${part.name} ${stateOf(part)}`,
  );
  return { text: joined(parts, "text"), reasoning: joined(parts, "reasoning"), calls, status };
}

/** Likewise for the latest answer of `useChat`. It throws if a part was left open, or the client's status disagrees. */
export function summarizeUseChat({ lastMessage, status, error }) {
  const { parts, metadata } = lastMessage;
  if (parts.some(({ state }) => /streaming/.test(state))) throw new Error("A part was left open.");
  const hasFailed = Boolean(metadata?.error) && metadata.error.reason !== "cancel";
  if ((status === "error") !== hasFailed || (hasFailed && error.message !== metadata.error.message))
    throw error ?? new Error(`The status is ${status}.`);
  const calls = toolParts(lastMessage).map(
    ({ type, state }) => `${type.slice("tool-".length)} ${UI_STATES[state]}`,
  );
  return {
    text: joined(parts, "text"),
    reasoning: joined(parts, "reasoning"),
    calls,
    status: metadata.status,
  };
}

/** Likewise for AG-UI. */
export function summarizeAgUi({ messages: all, events }) {
  const messages = all.slice(all.findLastIndex(({ role }) => role === "user") + 1);
  const { type, outcome, code } = events.at(-1);
  const waiting = outcome?.interrupts?.map(({ toolCallId }) => toolCallId) ?? [];
  const stateOf = (id) => {
    const status = messages.find(({ toolCallId }) => toolCallId === id)?.metadata?.status;
    return waiting.includes(id)
      ? "awaiting_approval"
      : status === undefined
        ? "open"
        : status === "ok"
          ? status
          : "error";
  };
  const calls = messages.flatMap(({ toolCalls = [], subagentRunId }) =>
    toolCalls.flatMap(({ id, function: { name, arguments: args } }) => {
      JSON.parse(args);
      return !subagentRunId || waiting.includes(id) ? `${name} ${stateOf(id)}` : [];
    }),
  );
  const own = messages.filter(({ subagentRunId }) => !subagentRunId);
  const status =
    type === "RUN_ERROR"
      ? code === "run_aborted"
        ? "stopped"
        : "failed"
      : { success: "completed", interrupt: "approval_required", cancelled: "stopped" }[outcome.type];
  return {
    text: joined(own, "assistant", "content"),
    reasoning: joined(own, "reasoning", "content"),
    calls,
    status,
  };
}

/** Serves what `begin` gives for each request. `options` may be a function, for a server that is used again. */
function serve(begin, options, protocolOf) {
  return listen(
    createServer(async (req, res) => {
      const protocol = protocolOf(req.method === "POST" ? await json(req) : {});
      await sendSse(await begin(), res, {
        onError() {},
        ...(typeof options === "function" ? options() : options),
        protocol,
      });
    }),
  );
}

const useChatPage = (ai) => async (begin, options) => {
  const url = await serve(begin, options, () => uiMessages());
  const page = {
    async ask() {
      page.client = openUseChat(ai, url);
      await page.client.sendMessage({ text: "hi" });
      return summarizeUseChat(page.client);
    },
    async decide(approved) {
      const { client } = page;
      for (const { approval } of toolParts(client.lastMessage).filter(
        ({ state }) => state === "approval-requested",
      ))
        await client.addToolApprovalResponse({ id: approval.id, approved });
      if (!ai.lastAssistantMessageIsCompleteWithApprovalResponses(client))
        throw new Error("The page would not send its decisions.");
      await client.sendMessage();
      if (client.messages.length !== 2) throw new Error("The message was duplicated.");
      return summarizeUseChat(client);
    },
  };
  return page;
};

/** Each opens a page on a server of its own. `ask()` and `decide(approved)` resolve with what the page then shows. */
export const frontEnds = {
  "ai 6": useChatPage(ai6),
  "ai 7": useChatPage(ai7),
  async "AG-UI"(begin, options) {
    const url = await serve(begin, options, agUi);
    const page = {
      async ask() {
        page.client = openAgUi(url);
        await page.client.say("hi");
        return summarizeAgUi(page.client);
      },
      async decide(approved) {
        const resume = page.client.events.at(-1).outcome.interrupts.map(({ id }) => ({
          interruptId: id,
          status: "resolved",
          payload: { approved },
        }));
        await page.client.play({ resume });
        return summarizeAgUi(page.client);
      },
    };
    return page;
  },
};
