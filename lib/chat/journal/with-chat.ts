import type { JournalVersion } from "../storages/storage.js";
import { type Journal, StaleRead, untilSettled } from "./journal.js";
import { endAsLost, isLost } from "./lost.js";
import { openSnapshot, type Snapshot } from "./snapshot.js";
import type { TurnCache } from "./turn-cache.js";

/**
 * Calls `use` on a chat as it stands, once a run that has lost its owner is ended. It calls it again, on a new
 * snapshot, if a read was stale or if `use` gives `undefined`, which says that another writer came first.
 * @param tags are looked up in the snapshot's first read.
 */
export function withChat<T>(
  journal: Journal,
  cache: TurnCache,
  use: (chat: Snapshot) => Promise<T | undefined>,
  tags: string[] = [],
): Promise<T> {
  return untilSettled(journal, async () => {
    try {
      const chat = await openSnapshot(journal, cache, tags);
      if (!chat.latest || !isLost(chat.latest, chat.ageMs)) return await use(chat);
      await endAsLost(journal, chat.version as JournalVersion, chat.latest);
    } catch (thrown) {
      if (!(thrown instanceof StaleRead)) throw thrown;
    }
    return undefined;
  });
}
