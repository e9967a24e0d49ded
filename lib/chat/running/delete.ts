// Removes a chat, in whatever state it is.
import { isSilence, type Journal, untilSettled } from "../journal/journal.js";
import type { Snapshot } from "../journal/snapshot.js";
import { withChat } from "../journal/with-chat.js";
import type { JournalVersion } from "../storages/storage.js";
import type { Instance } from "./owner.js";
import { askToStop, isCalledByOnEnd, ownedRun, waitForEnd } from "./stop.js";

/** Stops a chat's run, and removes its journal. */
export async function deleteChat(instance: Instance, journal: Journal): Promise<void> {
  try {
    await withChat(journal, instance.cache, (chat) => stopForGood(instance, chat));
  } catch (thrown) {
    // A damaged chat cannot be read, a full database takes no Stop, and an `onEnd` may hang. The content must go
    // all the same, and the run's owner stops when it finds the journal gone.
    if (isSilence(thrown)) throw thrown;
  }
  instance.cache.delete(journal.key);
  await untilSettled(journal, async () => {
    const version = (await journal.read(0, 0)) ?? (await confirmAbsence(journal));
    if (version === "absent") return true;
    return version && (await journal.delete(version)) ? true : undefined;
  });
}

async function stopForGood(instance: Instance, chat: Snapshot): Promise<true | undefined> {
  const { latest } = chat;
  if (!latest || latest.end) return true;
  const owned = ownedRun(instance, latest);
  if (owned) owned.isDeleted = true;
  if (isCalledByOnEnd(instance, latest)) return true;
  await owned?.stop();
  // Also for a run of this instance: if the storage refuses this write, it would refuse the ending that we wait for.
  if (!(await askToStop(instance, chat))) return undefined;
  await waitForEnd(instance, chat);
  return true;
}

/**
 * A read that finds no journal may be stale. Creating one proves that there was none, and it is then deleted like any
 * other. If the storage refuses writes, a second read has to do.
 */
async function confirmAbsence(journal: Journal): Promise<JournalVersion | "absent" | undefined> {
  try {
    return await journal.append(undefined, []);
  } catch (thrown) {
    if (isSilence(thrown)) throw thrown;
    return (await journal.read(0, 0)) ?? "absent";
  }
}
