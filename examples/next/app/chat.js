"use client";

import { useEffect, useRef, useState } from "react";
import { describeWait } from "run-output-stream/client";
import { Log } from "./log.js";
import { Message } from "./message.js";
import { goToNewChat, useChatId } from "./use-chat-id.js";
import { useSavedChat } from "./use-saved-chat.js";

/** The page's own words for some refusals, by their code. The others show the server's sentence. */
const REFUSALS = {
  too_large: "That message is too long.",
  turn_running: "Your message was not sent, because another was still being answered.",
  chat_changed: "The chat has gone on in another tab, so nothing was sent. Here is the latest.",
};

/** Opens the chat that the address names. There is no form before the scripts have loaded, so none can be sent. */
export function Chat() {
  const id = useChatId();
  const [hasScripts, setHasScripts] = useState(false);
  useEffect(() => setHasScripts(true), []);
  if (!id || !hasScripts) return <p role="status">Loading…</p>;
  return <Conversation key={id} id={id} />;
}

function Conversation({ id }) {
  const [text, setText] = useState("");
  const giveBack = (unsent) => setText((typed) => (typed ? `${unsent} ${typed}` : unsent));
  const { messages, waiting, problem, ...chat } = useSavedChat(id, giveBack);
  const last = messages.at(-1);
  const isBusy = chat.isBusy || Boolean(waiting.isStopping);
  const canStop = last && chat.isBusy && !waiting.isStopping;
  const field = useRef();
  useEffect(() => field.current.focus(), []);

  const trouble = describeProblem(problem, messages);
  // That an answer is slow matters less than why the user's own message was refused.
  const wait = describeWait({ ...waiting, isStalled: waiting.isStalled && !trouble });

  /** A pressed button is disabled or removed, which would lose the focus. */
  const keepFocus = (action) => (argument) => {
    field.current.focus();
    action(argument);
  };

  function ask(event) {
    event.preventDefault();
    if (isBusy || !text.trim()) return;
    chat.send(text);
    setText("");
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
      <p role="alert" className={wait ? "waiting" : undefined}>
        {wait || trouble}
      </p>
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
        <button type="button" onClick={goToNewChat}>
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

function describeProblem(problem, messages) {
  if (!problem) return "";
  // A run's own error is in the log, unless a guardrail has taken its turn out of the chat.
  const isInLog = messages.some(({ id }) => id === problem.answerId);
  return isInLog ? "" : (REFUSALS[problem.code] ?? problem.message);
}
