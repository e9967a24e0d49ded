// A chat is two values in the user's storage. The head has the earlier turns and the number of the latest run, and
// is written only by whoever holds the next run's id in the store. The latest turn is written only by the owner of
// that run, under a key with its number. So no two processes write one key, and the storage needs no transaction.
import { createHash } from "node:crypto";
import type { AgentInputItem } from "@openai/agents";
import type { ChatTurn, Decision } from "../protocol/requests.js";
import type { Pause } from "./pause.js";

/** Keeps strings by key, at once or as promises. A `Map` fits, and so does a Keyv. */
export interface ChatStorage {
  get(key: string): string | null | undefined | PromiseLike<string | null | undefined>;
  /** It has failed if it throws, rejects or gives `false`, as Keyv does. */
  set(key: string, value: string): unknown;
  delete(key: string): unknown;
}

/** The format that this release writes, and the newest that it reads. */
export const CHAT_FORMAT = 1;

/** One of a turn's runs: the first, or one that went on from an approval. */
export interface TurnRun {
  runId: string;
  /** How many of the turn's records precede this run's. */
  after: number;
  decisions?: Decision[];
}

/** A turn that a later one has followed. */
export interface EarlierTurn extends ChatTurn {
  message: NonNullable<ChatTurn["message"]>;
  runs: TurnRun[];
  /** The input guardrails have passed the message, so the model may see it. */
  isChecked: boolean;
  /** An input guardrail has blocked the message, and its content is gone. */
  isBlocked?: boolean | undefined;
  /** What the turn adds to the history after the message. */
  items: AgentInputItem[];
}

/** A call of the latest turn, as a function call whatever its kind. */
export interface SavedCall {
  /** How many of the turn's records precede it. */
  at: number;
  call: AgentInputItem & { type: "function_call" };
  result?: AgentInputItem | undefined;
  /** The user has rejected it. */
  isRefused?: boolean;
}

/** The latest turn. Its `items` are those that a retry has kept. */
export interface LatestTurn extends Omit<EarlierTurn, "view"> {
  /** The records that the client is sent, each as its line without the LF. */
  lines: string[];
  calls: SavedCall[];
  /** Unset while its run is going, and after the owner of that run has died. */
  end?: {
    /** For an answer that completed: the SDK's own items. */
    items?: AgentInputItem[];
    /** A guardrail has blocked the last run's text. */
    isWithdrawn?: boolean;
    pause?: Pause;
  };
}

/** A chat's head. A chat that does not exist has the run 0. */
export interface Head {
  run: number;
  turns: EarlierTurn[];
}

/** One chat's values in the storage. */
export function savedChat(storage: ChatStorage, chatId: string) {
  if (typeof chatId !== "string" || !chatId)
    throw new TypeError("chatId must be a string that is not empty.");
  // A digest has a fixed length and alphabet, so no id can reach into another chat's keys or runs. JSON keeps lone surrogates apart.
  const name = `chat-${createHash("sha256").update(JSON.stringify(chatId)).digest("hex").slice(0, 40)}`;
  const keyOf = (run?: number) => `run-output-stream:${name}${run === undefined ? "" : `:${run}`}`;

  async function get<T>(key: string): Promise<T | undefined> {
    const text = await storage.get(key);
    if (text === undefined || text === null) return undefined;
    const { format, ...value } = parse(key, text);
    if (format === CHAT_FORMAT) return value as T;
    throw new Error(
      `The chat at ${key} is in format ${JSON.stringify(format)}. This release reads format ${CHAT_FORMAT}.`,
    );
  }

  async function set(key: string, value: object): Promise<void> {
    if ((await storage.set(key, JSON.stringify({ format: CHAT_FORMAT, ...value }))) === false) {
      throw new Error(`The chat could not be saved: the storage's set gave false for ${key}.`);
    }
  }

  const getHead = async (): Promise<Head> => (await get<Head>(keyOf())) ?? { run: 0, turns: [] };

  return {
    /** Returns the id in the store of the chat's run with this number. */
    runIdOf: (run: number) => `${name}-${run}`,
    getHead,
    async load(): Promise<{ head: Head; turn: LatestTurn | undefined }> {
      for (let head = await getHead(); ; ) {
        const turn = head.run > 0 ? await get<LatestTurn>(keyOf(head.run)) : undefined;
        if (turn || head.run === 0) return { head, turn };
        // The next run has deleted it meanwhile, or else the storage has lost it.
        const { run } = head;
        head = await getHead();
        if (head.run === run) return { head, turn };
      }
    },
    setHead: (head: Head) => (head.run > 0 ? set(keyOf(), head) : storage.delete(keyOf())),
    setTurn: (run: number, turn: LatestTurn) => set(keyOf(run), turn),
    deleteTurn: async (run: number) => storage.delete(keyOf(run)),
  };
}

/** What {@link savedChat} returns. */
export type SavedChat = ReturnType<typeof savedChat>;

function parse(key: string, text: string): { format?: unknown } {
  try {
    return { ...JSON.parse(text) };
  } catch (cause) {
    throw new Error(
      `The chat at ${key} is not JSON. The storage must give back the very strings that it was given.`,
      { cause },
    );
  }
}
