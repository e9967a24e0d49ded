import { Chat, useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  generateId,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasDecisions,
  lastAssistantMessageIsCompleteWithToolCalls as hasResults,
  isToolUIPart,
} from "ai";
import { useEffect, useRef, useState } from "react";

/** The server keeps the history, so only the last message is posted, and of an answer only its calls. */
function prepareSendMessagesRequest({ id, messages, trigger, messageId }) {
  const last = messages.at(-1);
  const parts = last.role === "user" ? last.parts : last.parts.filter(isToolUIPart);
  // With a `requestId`, a regenerate that the connection sends twice runs once.
  return { body: { id, messages: [{ ...last, parts }], trigger, messageId, requestId: generateId() } };
}

const awaitsBrowser = ({ state, providerExecuted }) => state === "input-available" && !providerExecuted;

/**
 * `useChat` for a chat that the server keeps. After anything but a whole answer, it loads what the server has.
 * `onUnsent` gets the text of a message that the server turns out not to have.
 */
export function useSavedChat({ id, connection, onUnsent }) {
  const [isLoading, setLoading] = useState(true);
  const [problem, setProblem] = useState();
  const latestLoad = useRef(0);
  /** After a Stop or a refusal, only the user makes the turn go on. */
  const isHalted = useRef(false);

  const options = {
    id,
    transport: new DefaultChatTransport({ fetch: connection.fetch, prepareSendMessagesRequest }),
    sendAutomaticallyWhen: (state) => !isHalted.current && (hasDecisions(state) || hasResults(state)),
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      if (toolName !== "get_time_zone" || isHalted.current) return;
      const output = Intl.DateTimeFormat().resolvedOptions().timeZone;
      chat.addToolOutput({ tool: toolName, toolCallId, output });
    },
    onError(error) {
      // A TypeError is a broken connection, which the load mends.
      if (error instanceof TypeError) return;
      isHalted.current = true;
      setProblem(error);
    },
    onFinish({ finishReason, isAbort }) {
      if (!finishReason && !isAbort) load();
    },
  };
  // Given these options itself, `useChat` would repeat the start of an answer that it resumes after a cut.
  const [chat] = useState(() => new Chat(options));
  const { messages, status } = useChat({ chat });

  async function load() {
    const thisLoad = ++latestLoad.current;
    setLoading(true);
    const saved = await connection
      .fetch(`/api/chat/${id}`)
      .then((response) => response.json())
      .catch(setProblem);
    if (thisLoad !== latestLoad.current) return;
    setLoading(false);
    if (!saved) return;
    const question = chat.messages.findLast(({ role }) => role === "user");
    if (question && !saved.some((message) => message.id === question.id)) onUnsent(question.parts[0].text);
    chat.messages = saved;
    // A replay also gives `onToolCall` a call that still waits for the browser.
    const { metadata, parts } = saved.at(-1) ?? {};
    if (metadata?.status === "running" || (parts?.some(awaitsBrowser) && !isHalted.current))
      chat.resumeStream();
  }
  // biome-ignore lint/correctness/useExhaustiveDependencies: a chat is loaded once, when it opens
  useEffect(() => void load(), []);

  async function stop() {
    isHalted.current = true;
    // The last message is the answer, whose id is its turn's, or else the question. Either names the turn.
    const turnId = encodeURIComponent(chat.messages.at(-1).id);
    await connection.stop(`/api/chat/${id}/stream?turnId=${turnId}`).catch(setProblem);
    // By itself this would only drop the connection, and the run would go on.
    await chat.stop();
    await load();
  }

  const byUser = (action) => (argument) => {
    isHalted.current = false;
    setProblem(undefined);
    action(argument);
  };
  const isRunning = messages.at(-1)?.metadata?.status === "running";
  return {
    messages,
    problem,
    isBusy: isLoading || isRunning || status === "submitted" || status === "streaming",
    stop,
    send: byUser(chat.sendMessage),
    decide: byUser(chat.addToolApprovalResponse),
    retry: byUser(() => chat.regenerate()),
  };
}
