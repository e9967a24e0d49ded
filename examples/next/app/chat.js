"use client";

import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { useEffect, useState } from "react";
import { control, Message } from "./message.js";

const UNREACHABLE = "The server cannot be reached.";
const REFUSALS = {
  409: "This chat has moved on in another tab. Reload the page.",
  413: "That message is too long.",
};

const transport = new DefaultChatTransport({
  // The server keeps the history, so only the newest message is sent.
  prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => ({
    body: { id, messages: messages.slice(-1), trigger, messageId },
  }),
  async fetch(...args) {
    const response = await fetch(...args);
    if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
    return response;
  },
});

/** Loads this tab's chat. There is no form before that, so none can be sent before the scripts have loaded. */
export function Chat() {
  const [loaded, setLoaded] = useState();
  useEffect(() => {
    sessionStorage.chat ??= crypto.randomUUID();
    const id = sessionStorage.chat;
    fetch(`/api/chat/${id}`)
      .then((response) => response.json())
      .then(
        (messages) => setLoaded({ id, messages }),
        () => setLoaded({}),
      );
  }, []);
  if (!loaded?.id) return <p role="status">{loaded ? `${UNREACHABLE} Reload the page.` : "Loading…"}</p>;
  return <Conversation {...loaded} />;
}

function Conversation({ id, messages: saved }) {
  const resume = saved.at(-1)?.metadata.status === "running";
  const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithApprovalResponses;
  const chat = useChat({ id, messages: saved, transport, resume, sendAutomaticallyWhen });
  const { messages, status, error, stop } = chat;
  const [text, setText] = useState("");
  const [isStopping, setStopping] = useState(false);
  const isBusy = status === "submitted" || status === "streaming";
  const last = messages.at(-1);

  // `stop` alone would only drop the connection, and the run would go on.
  useEffect(() => {
    if (!isBusy) return setStopping(false);
    if (!isStopping) return;
    const cancel = () =>
      fetch(`/api/chat/${id}/stream`, { method: "DELETE", signal: AbortSignal.timeout(15_000) }).catch(stop);
    cancel();
    // The first request can overtake the message that it is to stop.
    const timer = setInterval(cancel, 1000);
    return () => clearInterval(timer);
  }, [id, isBusy, isStopping, stop]);

  function ask(event) {
    event.preventDefault();
    if (isBusy || !text.trim()) return;
    chat.sendMessage({ text });
    setText("");
  }

  // Neither form of retry runs a tool twice.
  const retry = () =>
    last.parts.some(({ state }) => state === "approval-responded") ? chat.sendMessage() : chat.regenerate();

  return (
    <>
      <div role="log">
        {messages.map((message) => (
          <Message
            key={message.id}
            message={message}
            decide={message === last && !isBusy && chat.addToolApprovalResponse}
          />
        ))}
      </div>
      {error && (
        <p role="alert">
          {last.metadata?.error ? "" : (REFUSALS[error.status] ?? UNREACHABLE)}{" "}
          <button type="button" onClick={retry} style={control}>
            Try again
          </button>
        </p>
      )}
      <form onSubmit={ask} style={{ display: "flex", gap: 8 }}>
        <input
          aria-label="Question"
          dir="auto"
          value={text}
          onChange={(event) => setText(event.target.value)}
          style={{ ...control, flex: 1, minWidth: 0 }}
        />
        <button type="submit" disabled={isBusy || !text.trim()} style={control}>
          Ask
        </button>
        <button type="button" disabled={!isBusy} onClick={() => setStopping(true)} style={control}>
          Stop
        </button>
      </form>
    </>
  );
}
