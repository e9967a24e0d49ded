// Reads and removes the values of chat format 1, in a storage with `get` and `delete`.
import { callStorage, type Journal, parseStored } from "../journal.js";

/** Where chats of format 1 were kept, such as a Keyv. */
export interface KeyValueStorage {
  get(key: string): string | null | undefined | PromiseLike<string | null | undefined>;
  delete(key: string): unknown;
}

/** By default, Keyv's `get` answers a failed read as if the key did not exist. `getRaw` rejects, or Keyv emits the error. */
interface Keyv extends KeyValueStorage {
  getRaw?(key: string): Promise<{ value?: string } | undefined>;
  on?(event: "error", listener: (error: unknown) => void): unknown;
  off?(event: "error", listener: (error: unknown) => void): unknown;
}

/** Resolves with a chat's head, or with the turn that was stored for the run of this number. */
export async function readValue<T>(
  journal: Journal,
  storage: KeyValueStorage,
  run?: number,
): Promise<T | undefined> {
  const key = keyOf(journal, run);
  const text = await readText(journal, storage, key);
  if (text === undefined) return undefined;
  const value = parseStored<{ format?: unknown } | null>(key, text);
  if (value?.format === 1) return value as T;
  throw new Error(
    `The chat at ${key} is in format ${JSON.stringify(value?.format)}, where format 1 was expected.`,
  );
}

/** Removes a chat. The head goes last, since it says where the rest is. */
export async function removeValues(journal: Journal, storage: KeyValueStorage): Promise<void> {
  const head = await readValue<{ run: number }>(journal, storage);
  if (!head) return;
  // A process that died in the middle of a request may have left the turn of the run before, or of the next.
  for (const run of [head.run - 1, head.run + 1, head.run, undefined]) {
    const key = keyOf(journal, run);
    await callStorage(journal.leaseMs, () => storage.delete(key));
    // Keyv reports a failure only by its result, which is the same for a key that is not there.
    if ((await readText(journal, storage, key)) !== undefined)
      throw new Error("The chat could not be deleted: migrateFrom still has it.");
  }
}

function keyOf({ key }: Journal, run?: number): string {
  return run === undefined ? `run-output-stream:${key}` : `run-output-stream:${key}:${run}`;
}

async function readText({ leaseMs }: Journal, storage: Keyv, key: string): Promise<string | undefined> {
  const errors: unknown[] = [];
  const onError = (error: unknown) => errors.push(error);

  async function get(): Promise<string | undefined> {
    const found = storage.getRaw ? (await storage.getRaw(key))?.value : await storage.get(key);
    if (found !== undefined && found !== null) return found;
    if (errors.length > 0) throw errors[0];
    return undefined;
  }

  storage.on?.("error", onError);
  try {
    return await callStorage(leaseMs, get);
  } finally {
    storage.off?.("error", onError);
  }
}
