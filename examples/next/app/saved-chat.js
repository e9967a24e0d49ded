import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  generateId,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasDecisions,
  lastAssistantMessageIsCompleteWithToolCalls as hasResults,
  isToolUIPart,
} from "ai";
import { openChat, RunOutputError } from "run-output-stream/client";

/**
 * Returns a `Chat` that follows what the server has, and what a user can do with it.
 * `onChange` gets each change of `{ isLoading, waiting, problem }`.
 */
export function openSavedChat(id, { onChange, onUnsent }) {
  /** After a Stop or a refusal, only the user makes the turn go on. */
  let isHalted = false;
  /** This is also true of a Stop from before a reload. */
  let isStopping = false;
  let problem;
  const mayGoOn = () => !isHalted && !isStopping;

  const server = openChat(`/api/chat/${id}`, {
    storage: sessionStorage,
    // The server sends a heartbeat every 2 seconds.
    silenceMs: 5000,
    onLoad: show,
    onError(error) {
      setProblem(error);
      onChange({ isLoading: false });
    },
    onUnsent({ text }) {
      setProblem(problem ?? { message: "Your message was not sent." });
      onUnsent(text);
    },
    onChange(waiting) {
      isStopping = waiting.isStopping;
      onChange({ waiting });
    },
  });

  const chat = new Chat({
    id,
    transport: new DefaultChatTransport({ fetch: fetchAndCatchUp, prepareSendMessagesRequest }),
    sendAutomaticallyWhen: (state) => mayGoOn() && (hasDecisions(state) || hasResults(state)),
    onToolCall({ toolCall }) {
      if (mayGoOn()) chat.addToolOutput(runTool(toolCall));
    },
    onError(error) {
      // A TypeError is a broken connection, which the next load mends.
      if (error instanceof TypeError) return;
      isHalted = true;
      const isRefusal = error instanceof RunOutputError;
      setProblem(isRefusal ? error : { message: error.message, answerId: chat.lastMessage?.id });
    },
    onFinish({ finishReason }) {
      // Without a whole answer, the page does not know where the chat stands until it has loaded it.
      if (!finishReason) onChange({ isLoading: true });
      server.load();
    },
  });

  /** Once the server has taken a request, the page learns what other tabs have done before it. */
  async function fetchAndCatchUp(url, init) {
    const response = await server.fetch(url, init);
    if (init.method === "POST") server.load();
    return response;
  }

  function show(saved, signal) {
    onChange({ isLoading: false });
    if (chat.status === "submitted" || chat.status === "streaming") {
      chat.messages = withMessageUnderWay(saved, chat);
      return;
    }
    chat.messages = saved;
    const last = saved.at(-1);
    // A replay also gives `onToolCall` a call that still waits for the browser.
    const isToolDue = last?.parts.some(awaitsBrowser) && mayGoOn();
    if (last?.metadata?.status === "running" || isToolDue) follow(signal);
  }

  async function follow(signal) {
    await chat.resumeStream();
    // `onFinish` has begun the next load, unless the server had no stream to give.
    if (!signal.aborted) server.load();
  }

  function setProblem(next) {
    problem = next;
    onChange({ problem });
  }

  /** Returns the options of a request that the user makes. The server refuses it if the chat has gone on. */
  function beginRequest() {
    isHalted = false;
    setProblem(undefined);
    return { body: { lastSeen: chat.lastMessage?.id } };
  }

  return {
    chat,
    send(text) {
      const messageId = generateId();
      server.keep({ id: messageId, text });
      chat.sendMessage({ id: messageId, parts: [{ type: "text", text }] }, beginRequest());
    },
    retry: () => chat.regenerate(beginRequest()),
    decide(decision) {
      beginRequest();
      chat.addToolApprovalResponse(decision);
    },
    stop() {
      isHalted = true;
      // The last message is the answer, whose id is its turn's, or else the question. Either names the turn.
      server.stop(chat.lastMessage.id);
    },
    close() {
      server.close();
      // This only drops the connection. The run goes on, and Back finds it again.
      chat.stop();
    },
  };
}

/** The server keeps the history, so only the last message is posted, and of an answer only its calls. */
function prepareSendMessagesRequest({ id, messages, trigger, messageId, body }) {
  const last = messages.at(-1);
  if (last.role !== "user") {
    const calls = last.parts.filter(isToolUIPart);
    return { body: { id, messages: [{ ...last, parts: calls }], trigger, messageId } };
  }
  // With a `requestId`, a regenerate that the connection sends twice runs once.
  return { body: { ...body, id, messages: [last], trigger, messageId, requestId: generateId() } };
}

/** The saved chat may lack the message that is being sent, and is behind the one that is being streamed. */
function withMessageUnderWay(saved, { lastMessage, status }) {
  const index = saved.findIndex(({ id }) => id === lastMessage.id);
  if (index < 0) return [...saved, lastMessage];
  return status === "streaming" ? saved.with(index, lastMessage) : saved;
}

function awaitsBrowser({ state, providerExecuted }) {
  return state === "input-available" && !providerExecuted;
}

/** The page's side of the agent's `browserTool`s. */
function runTool({ toolName: tool, toolCallId }) {
  if (tool !== "get_time_zone")
    return { tool, toolCallId, state: "output-error", errorText: "No such tool." };
  return { tool, toolCallId, output: Intl.DateTimeFormat().resolvedOptions().timeZone };
}
