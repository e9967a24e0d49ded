import { createChats, mapStorage } from "run-output-stream/chat";
import { openChats } from "./chats.js";
import { intercepted } from "./hard-storage.js";
import { until } from "./observe.js";

/** Chats whose storage can be made to fail, and `other`, an instance that reaches the same Map unharmed. */
export function openFaulty(scripts, config, options) {
  const map = new Map();
  const setup = openChats(scripts, config, { ...options, storage: intercepted(mapStorage(map)) });
  const other = createChats({ agent: setup.agent, onError() {}, storage: map });
  return { ...setup, map, other };
}

/** Resolves once a Map has this text. */
export const isSaved = (map, text) => until(() => [...map.values()].join().includes(text));
