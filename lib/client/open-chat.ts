import { type ChatConnection, type ChatConnectionOptions, createChatConnection } from "./chat-connection.js";
import type { Signal } from "./connection.js";
import { LONGEST_PAUSE_MS } from "./fetch-until-answered.js";
import { hasMessage, isRunning, joinNewest, type SavedItem } from "./saved-items.js";
import { readList, writeList } from "./stored-list.js";
import { pauseAfter, sleep } from "./waiting.js";

/** A message that the user has sent, as the page would put it back into its field. */
export interface KeptMessage {
  id: string;
  text: string;
}

/** Options of {@link openChat}. */
export interface OpenChatOptions<TItem extends SavedItem = SavedItem>
  extends Omit<ChatConnectionOptions, "onStop"> {
  /** Gets what the server has. `signal` aborts when the next load begins, so follow a running turn with it. */
  onLoad(saved: TItem[], signal: Signal): void;
  /** Gets a kept message that the server turns out not to have, also one from before a reload. */
  onUnsent?: ((message: KeptMessage) => void) | undefined;
  /** Gets the refusal of a load or of a Stop. */
  onError(error: Error): void;
}

/** One chat, as a page has it open. */
export interface OpenChat {
  /** That of a chat connection. */
  fetch: ChatConnection["fetch"];
  /** Loads the chat for `onLoad`, in place of any load that is under way. Call it after a POST, and after an answer. */
  load(): Promise<void>;
  /** Keeps a message until the server is known to have it. Call it just before the message is posted. */
  keep(message: KeptMessage): void;
  /** Stops the turn with this id, or with this message's id, and then loads the chat. */
  stop(turnId: string): Promise<void>;
  /** Ends the loading, for a page that goes on to another chat. A Stop is still delivered. */
  close(): void;
}

/** After a request of the user's, this many loads go at once. Further ones mean that the answer is being cut. */
const LOADS_WITHOUT_PAUSE = 3;

/** The page's document, where there is one. */
type PageDocument = EventTarget & { hidden: boolean };

/**
 * Keeps a page in step with the chat at `url`, through reloads, other tabs and a bad connection. It loads the chat at
 * once, after a Stop, and when the user comes back to the tab.
 *
 * @param url answers GET with the chat's turns or messages, and with only the newest turns for `?limit=`.
 *   `${url}/stream` takes the DELETE of a Stop.
 */
export function openChat<TItem extends SavedItem = SavedItem>(
  url: string,
  options: OpenChatOptions<TItem>,
): OpenChat {
  const { onLoad, onUnsent, onError, storage } = options;
  const connection = createChatConnection({ ...options, onStop: loadAtOnce });
  const closed = new AbortController();
  const keptKey = `run-output-stream:messages:${url}`;
  let kept = readList<KeptMessage>(storage, keptKey);
  /** The chat as it was loaded last. */
  let known: TItem[] = [];
  let loading = new AbortController();
  let loads = 0;
  let pendingPosts = 0;

  async function load(): Promise<void> {
    loading.abort();
    loading = new AbortController();
    const { signal } = loading;
    if (closed.signal.aborted) return;
    loads++;
    try {
      const repeats = loads - LOADS_WITHOUT_PAUSE;
      if (repeats > 0) await sleep(pauseAfter(repeats, LONGEST_PAUSE_MS), signal);
      // The reply says nothing of a message that may still be on its way.
      const sent = pendingPosts === 0 ? kept : [];
      const saved = await fetchChat(signal);
      signal.throwIfAborted();
      known = [...saved];
      onLoad(saved, signal);
      settle(sent, saved);
    } catch (error) {
      if (!signal.aborted) onError(error as Error);
    }
  }

  /** A turn no longer changes once another follows it, so the newest turns are usually enough. */
  async function fetchChat(signal: AbortSignal): Promise<TItem[]> {
    if (known.length === 0) return fetchItems(url, signal);
    // The page's last turn, and one for each message that it has sent since.
    const limit = 1 + kept.filter(({ id }) => !hasMessage(known, id)).length;
    const newest = await fetchItems(`${url}?limit=${limit}`, signal);
    return joinNewest(known, newest) ?? fetchItems(url, signal);
  }

  async function fetchItems(from: string, signal: AbortSignal): Promise<TItem[]> {
    const response = await connection.fetch(from, { signal });
    return (await response.json()) as TItem[];
  }

  function loadAtOnce(): void {
    loads = 0;
    void load();
  }

  /** Gives back each message that the server does not have, and forgets each that it has answered. */
  function settle(sent: KeptMessage[], saved: TItem[]): void {
    for (const message of sent) {
      const isSaved = hasMessage(saved, message.id);
      // An input guardrail can still block a message while its turn runs, which takes it out of the chat.
      if (isSaved && isRunning(saved)) continue;
      setKept(kept.filter((other) => other !== message));
      if (!isSaved) onUnsent?.(message);
    }
  }

  function setKept(messages: KeptMessage[]): void {
    kept = messages;
    writeList(storage, keptKey, messages);
  }

  const page = (globalThis as { document?: PageDocument }).document;
  function catchUpIfShown(): void {
    if (!page?.hidden) loadAtOnce();
  }
  page?.addEventListener("visibilitychange", catchUpIfShown, { signal: closed.signal });
  loadAtOnce();

  return {
    load,
    async fetch(input, init) {
      const method = init?.method ?? (input as Partial<Request>).method;
      if (method?.toUpperCase() !== "POST") return connection.fetch(input, init);
      pendingPosts++;
      try {
        return await connection.fetch(input, init);
      } finally {
        pendingPosts--;
        loads = 0;
      }
    },
    keep: (message) => setKept([...kept, message]),
    stop: (turnId) => connection.stop(`${url}/stream?turnId=${encodeURIComponent(turnId)}`).catch(onError),
    close() {
      closed.abort();
      loading.abort();
    },
  };
}
