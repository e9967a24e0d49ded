import { inspect } from "node:util";
import type { Runner, StreamRunOptions } from "@openai/agents";
import type { RunOutcome } from "../run/outcome.js";
import type { AnyAgent } from "../sdk/events.js";
import { checkDelays } from "../sdk/options.js";
import { lineStoreOf } from "../store/line-store.js";
import { createRunStore } from "../store/memory-store.js";
import { checkStartOptions, type RunStore, type StartOptions } from "../store/run-store.js";
import type { KeyValueStorage } from "./journal/format-1/old-storage.js";
import { createTurnCache } from "./journal/turn-cache.js";
import { createWatches } from "./journal/watches.js";
import { mapStorage } from "./storages/map-storage.js";
import type { ChatStorage } from "./storages/storage.js";

/** What the function that chooses an agent is given. */
export interface AgentChoice<TContext = unknown> {
  chatId: string;
  /** The `context` of this request's run options. */
  context: TContext;
  /** The name of the agent that ended the turn before. A resume is given the same name as its turn was. */
  lastAgent: string | undefined;
}

/** How one of a chat's runs ended. Its `usage` includes the turn's runs before a pause. */
export type ChatOutcome<TAgent extends AnyAgent = AnyAgent> = RunOutcome<TAgent> & {
  chatId: string;
  turnId: string;
};

/** Options of `createChats`: these, and those of a store's `start`. */
export interface ChatsOptions<TAgent extends AnyAgent = AnyAgent, TContext = unknown>
  extends Omit<StartOptions<TAgent>, "runId" | "onEnd" | "onError"> {
  /** The agent that begins each turn, or a function that chooses it. */
  agent: TAgent | ((choice: AgentChoice<TContext>) => TAgent | PromiseLike<TAgent>);
  /** It alone decides who may write a chat, so instances need share nothing else. */
  storage: ChatStorage | Map<string, string>;
  /** A store that instances share makes following faster. @defaultValue a store in memory */
  store?: RunStore | undefined;
  /** If it has output guardrails, `holdText` is on by default. @defaultValue the SDK's default runner */
  runner?: Runner | undefined;
  /** How long a run's owner, or the storage, may be silent. @defaultValue 15,000 */
  leaseMs?: number | undefined;
  /** The model gets at most this many earlier turns, each whole. @defaultValue all */
  maxHistoryTurns?: number | undefined;
  /** Where chats of format 1 are. Each moves to `storage` on its first use. */
  migrateFrom?: KeyValueStorage | undefined;
  /** Called once for each run, and awaited before its last record. If it throws, that record is an error. */
  onEnd?: ((outcome: ChatOutcome<TAgent>) => unknown) | undefined;
  /** Gets each error of a run, with the turn that it belongs to. @defaultValue prints the error's stack */
  onError?: ((error: Error, turn: { chatId: string; turnId: string }) => unknown) | undefined;
}

/** The SDK's options that would keep a second history. */
const OTHER_HISTORIES = ["session", "conversationId", "previousResponseId"] as const;

/** The SDK's options for one run, and `meta` for the log. The chat keeps the history, so nothing else may. */
export type ChatRunOptions<TContext = unknown> = Omit<
  StreamRunOptions<TContext>,
  "stream" | (typeof OTHER_HISTORIES)[number]
> & { meta?: unknown };

/** The options, checked and with their defaults, and what one instance keeps between calls. */
export type Settings = ReturnType<typeof checkOptions>;

/** @throws TypeError or RangeError, which names the option. */
export function checkOptions(options: ChatsOptions) {
  const {
    agent,
    storage,
    // A turn that has ended is followed from the journal.
    store = createRunStore({ keepMs: 0 }),
    runner,
    leaseMs = 15_000,
    maxHistoryTurns,
    migrateFrom: _,
    ...rest
  } = options ?? {};
  if (typeof agent !== "function" && !isAgent(agent))
    throw new TypeError("agent must be an Agent, or a function that returns one.");
  const lineStore = lineStoreOf(store);
  if (!lineStore) throw new TypeError("store must be what createRunStore or createRedisRunStore returned.");
  if (Reflect.get(rest, "runId") !== undefined)
    throw new TypeError("runId is chosen by the chat. Put your own ids into meta.");
  checkDelays({ leaseMs }, 1);
  const historyTurns = checkCount("maxHistoryTurns", maxHistoryTurns);
  const startOptions = rest as StartOptions;
  if (runner?.config.outputGuardrails?.length) startOptions.holdText ??= true;
  checkStartOptions(startOptions);
  return {
    agent,
    storage: checkStorage(storage),
    lineStore,
    runner,
    leaseMs,
    maxHistoryTurns: historyTurns === Infinity ? undefined : historyTurns,
    startOptions,
    cache: createTurnCache(),
    joinWatch: createWatches(lineStore.isClosed),
  };
}

/** Returns the options of one run. @throws TypeError for one that would keep a second history. */
export function checkChatRunOptions(options: ChatRunOptions = {}): ChatRunOptions {
  const other = OTHER_HISTORIES.find((name) => Reflect.get(options, name) !== undefined);
  if (other) throw new TypeError(`${other} cannot be used in a chat, which keeps the history itself.`);
  return options;
}

/** Returns a count of turns, which by default has no limit. @throws RangeError unless it is a whole number. */
export function checkCount(name: string, given: unknown): number {
  const count = given ?? Infinity;
  if (count === Infinity || (Number.isInteger(count) && (count as number) >= 0)) return count as number;
  throw new RangeError(`${name} must be a whole number of at least 0, not ${inspect(count)}.`);
}

/** Returns the id that an option gives, if any. `searchParams.get` gives `null` for none. */
export function checkId(name: string, id: unknown): string | undefined {
  if (id === undefined || id === null) return undefined;
  if (typeof id === "string") return id;
  throw new TypeError(`${name} must be a string, not ${inspect(id)}.`);
}

/** Returns a method's options. An id in their place would be ignored, and a Stop would then hit any turn. */
export function checkObject<T extends object>(options: T | undefined): Partial<T> {
  if (options === undefined || (typeof options === "object" && options !== null)) return options ?? {};
  throw new TypeError(`The options must be an object, not ${inspect(options)}.`);
}

/** Recognises an agent by its shape, since the SDK's two builds have separate classes. */
export function isAgent(value: unknown): value is AnyAgent {
  return Array.isArray((value as AnyAgent | undefined)?.inputGuardrails);
}

function checkStorage(storage: ChatsOptions["storage"]): ChatStorage {
  if (storage instanceof Map) return mapStorage(storage);
  if (hasMethods(storage, "read", "append", "delete")) return storage;
  throw new TypeError(
    hasMethods(storage, "get", "set")
      ? "storage cannot be a Keyv, or anything else with only get, set and delete: those cannot keep two writers apart. Use sqliteStorage, postgresStorage or redisStorage, and pass the old storage as migrateFrom."
      : "storage must be a Map or a ChatStorage, such as sqliteStorage, postgresStorage or redisStorage returns.",
  );
}

/** Returns whether a value has a method of each of these names. */
export function hasMethods(value: unknown, ...names: string[]): boolean {
  return names.every((name) => typeof (value as Record<string, unknown> | undefined)?.[name] === "function");
}
