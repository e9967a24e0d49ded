// Reads chat format 1, and moves such a chat into its journal. It is two values in a storage with `get` and `set`:
// a head with the earlier turns, and the latest turn under a key with the number of its run.
import type { AgentInputItem } from "@openai/agents";
import type { ChatMessage, Decision } from "../../protocols/requests.js";
import { maskedError } from "../../records/to-record.js";
import { resultOf } from "../../sdk/tools/tool-items.js";
import type { RunView } from "../../wire/view.js";
import { assistantMessage, MAY_HAVE_RUN, NOT_RUN } from "../history/history.js";
import { type Pause, parseState } from "../running/pause.js";
import type { Fact } from "../turns/facts.js";
import { type Line, parseLine } from "../turns/turn-lines.js";
import { ask, type Journal, parseEntry, TAGS } from "./journal.js";
import { type Addition, appendTo, type Snapshot } from "./snapshot.js";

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

interface OldTurn {
  id: string;
  message: ChatMessage;
  isChecked: boolean;
  isBlocked?: boolean;
  /** All that an earlier turn adds to the history. Of the latest turn, only what a regenerate has kept. */
  items: AgentInputItem[];
}

interface Head {
  run: number;
  turns: (OldTurn & { view: RunView })[];
}

interface LatestTurn extends OldTurn {
  runs: { runId: string; after: number; decisions?: Decision[] }[];
  lines: string[];
  calls: {
    at: number;
    call: AgentInputItem & { type: "function_call" };
    result?: AgentInputItem;
    isRefused?: boolean;
  }[];
  end?: {
    items?: AgentInputItem[];
    isWithdrawn?: boolean;
    pause?: { state: string; approvals: Pause["approvals"] };
  };
}

/**
 * Moves a chat that has no turns yet from the first old storage that has it. One append adds all of its turns, and
 * only then is the old copy removed.
 * @returns whether there was such a chat, so that the snapshot is out of date.
 */
export async function migrate(chat: Snapshot, storages: KeyValueStorage[]): Promise<boolean> {
  const { journal, version } = chat;
  for (const storage of storages) {
    const head = await get<Head>(journal, storage);
    if (!head) continue;
    // The journal must exist before the old chat is read, so that a delete in between makes the append fail.
    if (!version) return journal.append(undefined, []).then(() => true);
    const latest = await get<LatestTurn>(journal, storage, head.run);
    const additions = head.turns.map((turn, index) => ({ facts: earlierFacts(turn, index) }));
    if (latest) additions.push(latestAddition(latest, additions.length));
    if (additions.length === 0) return false;
    // What cannot be removed now is never read again, and `delete` tries once more.
    if (await appendTo(chat, additions)) await removeFormat1(journal, storages).catch(() => {});
    return true;
  }
  return false;
}

/** Removes a chat from the old storages. The head goes last, since it says where the rest is. */
export async function removeFormat1(journal: Journal, storages: KeyValueStorage[]): Promise<void> {
  for (const storage of storages) {
    const head = await get<Head>(journal, storage);
    // A process that died in the middle of a request may have left the turn of the run before, or of the next.
    for (const run of head ? [head.run - 1, head.run + 1, head.run, undefined] : []) {
      await ask(journal.leaseMs, () => storage.delete(keyOf(journal, run)));
      // Keyv reports a failure only by its result, which is the same for a key that is not there.
      if (await get(journal, storage, run))
        throw new Error("The chat could not be deleted: migrateFrom still has it.");
    }
  }
}

function keyOf({ key }: Journal, run?: number): string {
  return `run-output-stream:${key}${run === undefined ? "" : `:${run}`}`;
}

async function get<T>(journal: Journal, storage: Keyv, run?: number): Promise<T | undefined> {
  const [key, errors] = [keyOf(journal, run), [] as unknown[]];
  const onError = (error: unknown) => errors.push(error);
  storage.on?.("error", onError);
  const text = await ask(journal.leaseMs, async () => {
    const found = storage.getRaw ? (await storage.getRaw(key))?.value : await storage.get(key);
    return found ?? (errors.length > 0 ? Promise.reject(errors[0]) : undefined);
  }).finally(() => storage.off?.("error", onError));
  if (text === undefined) return undefined;
  const value = parseEntry<{ format?: unknown } | null>({ key }, text);
  if (value?.format === 1) return value as T;
  throw new Error(
    `The chat at ${key} is in format ${JSON.stringify(value?.format)}, where format 1 was expected.`,
  );
}

function startFacts({ id, message, isChecked }: OldTurn, parent: number, view?: RunView): Fact[] {
  return [
    { type: "turn", id, parent, message, ...(view && { view }) },
    ...(isChecked ? [{ type: "checked" } as const] : []),
  ];
}

function stepFacts(items: AgentInputItem[]): Fact[] {
  return items.length > 0 ? [{ type: "step" }, { type: "items", items }] : [];
}

function earlierFacts(turn: Head["turns"][number], parent: number): Fact[] {
  const { view, items, isBlocked } = turn;
  return [
    ...startFacts(turn, parent, view),
    ...stepFacts(items),
    { type: "end", status: "completed", isBlocked },
  ];
}

function latestAddition(turn: LatestTurn, parent: number): Addition {
  const { runs, end, isBlocked } = turn;
  const lines = turn.lines.map((line) => parseLine(`${line}\n`));
  if (!end) lines.push([maskedError("run_lost")]);
  const pause = end?.pause && { ...end.pause, state: parseState(end.pause.state) };
  const last = lines.at(-1)?.at(-1);
  const facts: Fact[] = [
    ...startFacts(turn, parent),
    { type: "sent", lines: lines.slice(0, runs[0]?.after) },
    ...runs.flatMap(({ runId, after, decisions }, index): Fact[] => [
      { type: "run", runId, decisions },
      { type: "sent", lines: lines.slice(after, runs[index + 1]?.after) },
    ]),
    ...stepFacts([
      ...turn.items,
      ...(end?.items ?? (pause ? pausedItems(pause.state) : brokenItems(turn, lines))),
    ]),
    {
      type: "end",
      status: end?.items || pause ? "completed" : "failed",
      agent: typeof last === "object" && last.type === "completed" ? last.lastAgent?.name : undefined,
      ...{ pause, isBlocked },
    },
  ];
  return {
    facts,
    tags: runs.flatMap(({ decisions = [] }) => decisions.map(({ approvalId }) => TAGS.decision(approvalId))),
  };
}

function pausedItems(state: object): AgentInputItem[] {
  const { generatedItems } = state as { generatedItems: { type: string; rawItem: AgentInputItem }[] };
  return generatedItems.flatMap(({ type, rawItem }) => (type === "tool_approval_item" ? [] : rawItem));
}

/** Of a turn that broke off, format 1 has only the calls, each with its place in the text that was sent. */
function brokenItems({ calls, runs, end }: LatestTurn, lines: Line[]): AgentInputItem[] {
  const shown = end?.isWithdrawn ? lines.slice(0, runs.at(-1)?.after) : lines;
  const textBetween = (from = 0, to = Infinity) => {
    const records = shown.slice(from, to).flat();
    const text = records
      .map((each) => (typeof each === "string" ? each : each.type === "text_delta" ? each.delta : ""))
      .join("");
    return text ? [assistantMessage(text)] : [];
  };
  const items = calls.flatMap(({ at, call, result, isRefused }, index) => [
    ...textBetween(calls[index - 1]?.at, at),
    call,
    result ?? resultOf(call, isRefused ? NOT_RUN : MAY_HAVE_RUN),
  ]);
  return [...items, ...textBetween(calls.at(-1)?.at)];
}
