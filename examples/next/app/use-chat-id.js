import { useSearchParams } from "next/navigation";
import { useEffect } from "react";

const isChatId = (text) => /^[\w-]{1,100}$/.test(text ?? "");

/** Returns the id of the chat in the address. An address without one gets the chat that was open last, or a new one. */
export function useChatId() {
  const named = useSearchParams().get("chat");
  const id = isChatId(named) ? named : undefined;
  useEffect(() => {
    if (id) {
      localStorage.chat = id;
      return;
    }
    const lastOpen = isChatId(localStorage.chat) ? localStorage.chat : crypto.randomUUID();
    location.replace(`?chat=${lastOpen}`);
  }, [id]);
  return id;
}

/** The chat that is left keeps its address, so Back returns to it. */
export function goToNewChat() {
  history.pushState(null, "", `?chat=${crypto.randomUUID()}`);
}
