import { useChat } from "@ai-sdk/react";
import { useEffect, useState } from "react";
import { openSavedChat } from "./saved-chat.js";

/**
 * `useChat` for a chat that the server keeps. `onUnsent` gets the text of a message that the server turns out not to
 * have. Give the component that calls this the chat's id as its `key`.
 */
export function useSavedChat(id, onUnsent) {
  const [state, setState] = useState({ isLoading: true, waiting: {}, problem: undefined });
  const [saved, setSaved] = useState();
  // biome-ignore lint/correctness/useExhaustiveDependencies: a chat is opened once for its id
  useEffect(() => {
    const onChange = (change) => setState((before) => ({ ...before, ...change }));
    const opened = openSavedChat(id, { onChange, onUnsent });
    setSaved(opened);
    return opened.close;
  }, [id]);

  // Given the options itself, `useChat` would repeat the start of an answer that it resumes after a cut.
  const { messages, status } = useChat(saved ? { chat: saved.chat } : {});
  const isRequesting = status === "submitted" || status === "streaming";
  const isRunning = messages.at(-1)?.metadata?.status === "running";
  return { ...saved, ...state, messages, isBusy: state.isLoading || isRequesting || isRunning };
}
