// Moves a chat of format 1 into its journal before its first use. No code outside this folder reads that format.
import type { Chats } from "../../api.js";
import { type ChatsOptions, hasMethods } from "../../options.js";
import { appendTo } from "../append.js";
import { type Journal, untilSettled } from "../journal.js";
import { TURN_TAGS } from "../tags.js";
import { type KeyValueStorage, readValue, removeValues } from "./old-storage.js";
import { additionsOf, type Head, type LatestTurn } from "./to-facts.js";

/** Returns chats that first look for each chat where format 1 was kept: in `migrateFrom`, or in a `Map` itself. */
export function movingFormat1(
  chats: Chats,
  journalOf: (chatId: string) => Journal,
  { storage, migrateFrom }: Pick<ChatsOptions, "storage" | "migrateFrom">,
): Chats {
  if (migrateFrom !== undefined && !hasMethods(migrateFrom, "get", "delete"))
    throw new TypeError("migrateFrom must have get and delete, as a Map or a Keyv has.");
  const oldStorages: KeyValueStorage[] = storage instanceof Map ? [storage] : [];
  if (migrateFrom) oldStorages.push(migrateFrom);
  if (oldStorages.length === 0) return chats;

  function afterMove<TArgument, TOptions, TResult>(
    method: (chatId: string, argument: TArgument, options?: TOptions) => Promise<TResult>,
  ) {
    return async (chatId: string, argument?: TArgument, options?: TOptions) => {
      const journal = journalOf(chatId);
      await untilSettled(journal, () => move(journal, oldStorages));
      return method(chatId, argument as TArgument, options);
    };
  }

  return {
    send: afterMove(chats.send),
    follow: afterMove(chats.follow),
    cancel: afterMove(chats.cancel),
    turns: afterMove(chats.turns),
    history: afterMove(chats.history),
    append: afterMove(chats.append),
    async delete(chatId) {
      try {
        // First, so that a move which is under way finds its journal gone, or else has nothing to move.
        await removeFromAll(journalOf(chatId), oldStorages);
      } finally {
        await chats.delete(chatId);
      }
    },
  };
}

/**
 * Moves a chat that has no turns yet from the first old storage that has it. One append adds all of its turns, and
 * only then is the old copy removed. Resolves with `undefined` if it must be called again.
 */
async function move(journal: Journal, oldStorages: KeyValueStorage[]): Promise<true | undefined> {
  const page = await journal.read(0, 0, [TURN_TAGS.latest]);
  if (page?.tags[0] !== undefined) return true;
  for (const storage of oldStorages) {
    const head = await readValue<Head>(journal, storage);
    if (!head) continue;
    if (!page) {
      // The journal must exist before the old chat is read, so that a delete in between makes the append fail.
      await journal.append(undefined, []);
      return undefined;
    }
    const additions = additionsOf(head, await readValue<LatestTurn>(journal, storage, head.run));
    if (additions.length === 0) return true;
    const empty = { journal, version: page, count: 0, largeCount: 0, latest: undefined };
    if (!(await appendTo(empty, additions))) return undefined;
    // What cannot be removed now is never read again, and `delete` tries once more.
    await removeFromAll(journal, oldStorages).catch(() => {});
    return true;
  }
  return true;
}

async function removeFromAll(journal: Journal, oldStorages: KeyValueStorage[]): Promise<void> {
  for (const storage of oldStorages) await removeValues(journal, storage);
}
