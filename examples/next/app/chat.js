"use client";

import { useEffect, useRef, useState } from "react";
import { createChatConnection } from "run-output-stream/client";
import { Log } from "./log.js";
import { Message } from "./message.js";
import { useSavedChat } from "./use-saved-chat.js";

/** The page's own words for some refusals, by their code. The others show the server's sentence. */
const REFUSALS = {
  too_large: "That message is too long.",
  turn_running: "Your message was not sent, because another was still being answered.",
};

/** Opens this browser's chat. There is no form before that, so none can be sent before the scripts have loaded. */
export function Chat() {
  const [id, setId] = useState();
  const [connection, setConnection] = useState();
  const [link, setLink] = useState({ isRetrying: false, isStopping: false });
  useEffect(() => {
    setConnection(createChatConnection({ storage: sessionStorage, onChange: setLink }));
    localStorage.chat ??= crypto.randomUUID();
    setId(localStorage.chat);
  }, []);

  function beginNew() {
    localStorage.chat = crypto.randomUUID();
    setId(localStorage.chat);
  }

  if (!id) return <p role="status">Loading…</p>;
  return <Conversation key={id} id={id} connection={connection} link={link} beginNew={beginNew} />;
}

function Conversation({ id, connection, link, beginNew }) {
  const [text, setText] = useState("");
  const onUnsent = (unsent) => setText((typed) => [unsent, typed].filter(Boolean).join(" "));
  const { messages, problem, ...chat } = useSavedChat({ id, connection, onUnsent });
  const last = messages.at(-1);
  const isBusy = chat.isBusy || link.isStopping;
  const canStop = last && chat.isBusy && !link.isStopping;
  const field = useRef();
  useEffect(() => field.current.focus(), []);

  /** A pressed button is disabled or removed, which would lose the focus. */
  const keepFocus = (action) => (argument) => {
    field.current.focus();
    action(argument);
  };

  function ask(event) {
    event.preventDefault();
    if (isBusy || !text.trim()) return;
    chat.send({ text });
    setText("");
  }

  function leave() {
    if (canStop) chat.stop();
    beginNew();
  }

  return (
    <>
      <Log questionId={messages.findLast(({ role }) => role === "user")?.id}>
        {messages.map((message) => (
          <Message
            key={message.id}
            message={message}
            isLast={message === last}
            isBusy={isBusy}
            decide={keepFocus(chat.decide)}
          />
        ))}
        {!isBusy && canPass(last?.metadata?.error) && (
          <button type="button" onClick={keepFocus(chat.retry)}>
            Try again
          </button>
        )}
      </Log>
      <p role="alert">{describeState(link, problem, last)}</p>
      <form onSubmit={keepFocus(ask)} aria-busy={isBusy}>
        <label htmlFor="question">Question</label>
        <input
          id="question"
          ref={field}
          dir="auto"
          autoComplete="off"
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        <button type="submit" disabled={isBusy || !text.trim()}>
          Ask
        </button>
        <button type="button" disabled={!canStop} onClick={keepFocus(chat.stop)}>
          Stop
        </button>
        <button type="button" onClick={leave}>
          New chat
        </button>
      </form>
    </>
  );
}

/** Whether a second try of a run may end otherwise. It goes on from the last finished call, so no tool runs twice. */
function canPass(error) {
  return ["run_failed", "run_lost"].includes(error?.code) || error?.reason === "shutdown";
}

function describeState({ isRetrying, isStopping }, problem, last) {
  if (isStopping)
    return isRetrying ? "The server is not answering. The run will stop once it does." : "Stopping…";
  if (isRetrying) return "The server is not answering. Still trying…";
  // A run's own error is in the log already.
  if (!problem || problem.message === last?.metadata?.error?.message) return "";
  return REFUSALS[problem.code] ?? problem.message;
}
