// Keeps the turns that an instance has read, so that a long chat's next message need not read them all again.
// Only a chat's latest turn can still change, and that one is always read from the storage.
import type { StoredTurn } from "./entries.js";

/** The most that one instance keeps, in characters of entries. Large values are never kept. */
const MOST_CHARACTERS = 32 * 2 ** 20;
/** What a chat and a turn cost apart from their entries. */
const OVERHEAD = 512;

/** The earlier turns of one chat. */
export interface CachedChat {
  /**
   * A turn that came after all of `turns`. While the storage has it under this number, those are right. It no longer
   * has once the chat is deleted, or the database is restored from an earlier backup.
   */
  laterTurn: Pick<StoredTurn, "id" | "number">;
  /** By number. They are never changed. */
  turns: Map<number, StoredTurn>;
  size: number;
}

/** The chats that were used last, by their journals' keys. */
export interface TurnCache {
  get(key: string): CachedChat | undefined;
  /** Adds turns, whose entries had `size` characters, to a chat. That takes the place of any other under its key. */
  add(key: string, chat: CachedChat, turns: StoredTurn[], size: number): void;
  delete(key: string): void;
}

/** Returns an empty cache. */
export function createTurnCache(): TurnCache {
  /** The one that was added to last comes last. */
  const chats = new Map<string, CachedChat>();
  let total = 0;

  function add(key: string, chat: CachedChat, turns: StoredTurn[], size: number): void {
    remove(key);
    for (const turn of turns) chat.turns.set(turn.number, turn);
    chat.size += size + OVERHEAD * turns.length;
    // Keeping it would push every other chat out.
    if (chat.size > MOST_CHARACTERS / 2) return;
    chats.set(key, chat);
    total += chat.size;
    for (const oldest of chats.keys()) {
      if (total <= MOST_CHARACTERS) break;
      remove(oldest);
    }
  }

  function remove(key: string): void {
    total -= chats.get(key)?.size ?? 0;
    chats.delete(key);
  }

  return { get: (key) => chats.get(key), add, delete: remove };
}
