import { isDeepStrictEqual } from "node:util";
import type { Runner, StreamRunOptions } from "@openai/agents";
import { parseAfter, type StoredRun } from "../lines/stored-run.js";
import {
  type ChatRequest,
  type ChatTurn,
  checkRequest,
  type Decision,
  refusal,
} from "../protocol/requests.js";
import type { AnyAgent, StreamedRun } from "../sdk/events.js";
import { createRunStore } from "../store/memory-store.js";
import {
  checkStartOptions,
  type FollowOptions,
  KEEPER,
  type RunStore,
  type StartOptions,
} from "../store/run-store.js";
import { CHANGED, cancelRun, deleteChat, nextRun, retry } from "./chat-lock.js";
import { decidedState, type Pause } from "./pause.js";
import {
  type ChatStorage,
  type Head,
  type LatestTurn,
  type SavedChat,
  savedChat,
  type TurnRun,
} from "./saved-chat.js";
import { type Sdk, sdkOf } from "./sdk-build.js";
import { keepTurn } from "./turn-keeper.js";
import { joinTurn, recoverTurn } from "./turn-lines.js";
import { historyOf, newTurn, notAwaited, resumedTurn, toEarlier, viewOf } from "./turns.js";

/** Options of {@link createChats}: these, and those of a store's `start`. */
export interface ChatsOptions<TAgent extends AnyAgent = AnyAgent>
  extends Omit<StartOptions<TAgent>, "runId"> {
  /** Each turn begins with this agent. */
  agent: TAgent;
  storage: ChatStorage;
  /** With more than one instance, they must share it. @defaultValue a store in memory */
  store?: RunStore;
  /** If it has guardrails, `holdText` is on by default. @defaultValue the SDK's default runner */
  runner?: Runner;
}

/** The SDK's options for one run, and `meta` for the log. The chat keeps the history, so nothing else may. */
export type ChatRunOptions = Omit<StreamRunOptions<unknown>, "stream" | (typeof OTHER_HISTORIES)[number]> & {
  meta?: unknown;
};

/** Conversations. Whoever knows a chat's id can use it, so put the user into the id. */
export interface Chats {
  /**
   * Starts the run that a request asks for. The same request again follows the run that it started.
   * Rejects with the `status` 400 or 413 for a bad request, and 409 if the chat cannot take it now.
   */
  send(chatId: string, request: ChatRequest, runOptions?: ChatRunOptions): Promise<StoredRun>;
  /** Resolves with the latest turn as one sequence across its approvals, or `undefined` if the store has none. */
  follow(chatId: string, options?: FollowOptions): Promise<StoredRun | undefined>;
  /** As a store's `cancel`. Once it resolves, the chat takes the next message. */
  cancel(chatId: string): Promise<boolean>;
  /** Resolves with what a page needs to draw the conversation. */
  turns(chatId: string): Promise<ChatTurn[]>;
  /** Stops a chat, and forgets it. */
  delete(chatId: string): Promise<void>;
}

const OTHER_HISTORIES = ["session", "conversationId", "previousResponseId"] as const;

interface Loaded {
  head: Head;
  turn: LatestTurn | undefined;
}

/** Returns chats whose history, approvals and runs are kept on the server. */
export function createChats<TAgent extends AnyAgent>(options: ChatsOptions<TAgent>): Chats {
  const { agent, storage, store = createRunStore(), runner, ...startOptions } = options ?? {};
  if (!Array.isArray(agent?.inputGuardrails)) throw new TypeError("agent must be an Agent.");
  if (![storage?.get, storage?.set, storage?.delete].every((method) => typeof method === "function")) {
    throw new TypeError("storage must have get, set and delete, as a Map or a Keyv has.");
  }
  if (typeof store?.status !== "function")
    throw new TypeError("store must be what createRunStore or createRedisRunStore returned.");
  if ("runId" in startOptions)
    throw new TypeError("runId is chosen by the chat. Put your own ids into meta.");
  const { inputGuardrails = [], outputGuardrails = [] } = runner?.config ?? {};
  if (inputGuardrails.length + outputGuardrails.length > 0) startOptions.holdText ??= true;
  checkStartOptions(startOptions);
  /** By run id: the turns that this process is running, which are ahead of the storage. */
  const running = new Map<string, LatestTurn>();
  let loadingSdk: Promise<Sdk> | undefined;

  /** Reads a chat. Its latest turn has no `end` only if that turn's run is going. */
  async function load(chat: SavedChat, endedRun = 0): Promise<Loaded> {
    const { head, turn } = await chat.load();
    if (!turn || turn.end) return { head, turn };
    const runId = chat.runIdOf(head.run);
    if (head.run === endedRun) return { head, turn: await recoverTurn(turn, await store.follow(runId)) };
    if ((await store.status(runId)) === "running") return { head, turn: running.get(runId) ?? turn };
    // It may have been saved just now, so look once more.
    return load(chat, head.run);
  }

  async function follow(
    turn: Pick<LatestTurn, "id" | "lines">,
    run: TurnRun,
    after: number,
    isSaved: boolean,
  ): Promise<StoredRun | undefined> {
    const stored = await store.follow(run.runId);
    return stored || isSaved ? joinTurn(turn.id, turn.lines, run, stored, after) : undefined;
  }

  /** Follows the run that the same request has started before, if there is one. */
  async function followRepeat(
    { head, turn }: Loaded,
    { message, replace, decisions }: ChatRequest,
  ): Promise<StoredRun | undefined> {
    const isRetryGoing =
      turn && !turn.end && turn.runs.length === 1 && isDeepStrictEqual(turn.message, message);
    if (replace && !isRetryGoing) return undefined;
    for (const each of turn ? [turn, ...head.turns] : head.turns) {
      const run = message
        ? each.message.id === message.id && each.runs[0]
        : each.runs.findLast((known) => decisions?.some((decision) => isDecided(decision, [known])));
      if (!run || decisions?.some((decision) => !isDecided(decision, each.runs))) continue;
      const repeat = await ("lines" in each
        ? follow(each, each.runs.at(-1) as TurnRun, run.after, each.end !== undefined)
        : follow({ ...each, lines: [] }, run, run.after, false));
      if (repeat) return repeat;
      throw refusal("not_awaited", "That request has been answered already.");
    }
  }

  async function send(
    chat: SavedChat,
    loaded: Loaded,
    request: ChatRequest,
    { meta = startOptions.meta, ...runOptions }: ChatRunOptions,
  ): Promise<StoredRun> {
    const repeat = await followRepeat(loaded, request);
    if (repeat) return repeat;
    const { head, turn: previous } = loaded;
    if (previous && !previous.end)
      throw request.message
        ? refusal("turn_running", "The last message is still being answered.")
        : notAwaited();
    const { number, isTaken } = await nextRun(store, chat, head);
    if (isTaken) throw CHANGED;
    const runId = chat.runIdOf(number);

    let { turns } = head;
    let turn: LatestTurn;
    if (request.message) {
      if (previous) turns = [...turns, toEarlier(previous)];
      const index = request.replace
        ? turns.findIndex(({ message }) => message.id === request.message.id)
        : -1;
      turn = newTurn(
        runId,
        request.message,
        agent.inputGuardrails.length + inputGuardrails.length === 0,
        turns[index],
      );
      if (index >= 0) turns = turns.slice(0, index);
    } else if (previous) {
      // A client that lost the reply to one decision sends it again with the next.
      turn = resumedTurn(
        runId,
        previous,
        (request.decisions ?? []).filter((decision) => !isDecided(decision, previous.runs)),
      );
    } else throw notAwaited();
    const run = turn.runs.at(-1) as TurnRun;

    async function begin(): Promise<StreamedRun> {
      if ((await chat.getHead()).run !== head.run) throw CHANGED;
      loadingSdk ??= sdkOf(agent);
      const sdk = await loadingSdk;
      const input = run.decisions
        ? await decidedState(sdk, agent, previous?.end?.pause as Pause, run.decisions, runOptions.context)
        : historyOf(turns, turn);
      // A storage that is slower than the lease has let another request in, which may make the same call.
      const isHeld = async () => (await store.status(runId)) === "running";
      try {
        await chat.setTurn(number, turn);
        if (await isHeld()) await chat.setHead({ run: number, turns });
        if (!(await isHeld())) throw new Error("The chat's run was lost before it began (leaseMs).");
        const result = await (runner ?? sdk).run(agent, input, { ...runOptions, stream: true });
        running.set(runId, turn);
        if (head.run > 0) chat.deleteTurn(head.run).catch(() => {});
        return result;
      } catch (thrown) {
        // Nothing has run, so the chat is put back as it was, if the storage lets us.
        const putBack = async () => {
          if (await isHeld()) await chat.setHead(head);
          if ((await chat.getHead()).run !== number) await chat.deleteTurn(number);
        };
        await putBack().catch(() => {});
        throw thrown;
      }
    }

    const keeper = keepTurn(chat, number, turn, () => running.delete(runId));
    const stored = await store.start(begin, {
      ...startOptions,
      runId,
      meta,
      [KEEPER]: keeper,
    } as StartOptions);
    return joinTurn(turn.id, turn.lines, run, stored, run.after);
  }

  return {
    async send(chatId, given, runOptions = {}) {
      const [chat, request] = [savedChat(storage, chatId), checkRequest(given)];
      const other = OTHER_HISTORIES.find((name) => Reflect.get(runOptions, name) !== undefined);
      if (other) throw new TypeError(`${other} cannot be used in a chat, which keeps the history itself.`);
      return retry(async () => send(chat, await load(chat), request, runOptions));
    },
    async follow(chatId, { after } = {}) {
      const count = parseAfter(after);
      const { turn } = await savedChat(storage, chatId).load();
      return turn && follow(turn, turn.runs.at(-1) as TurnRun, count, false);
    },
    cancel: async (chatId) => cancelRun(store, savedChat(storage, chatId)),
    async turns(chatId) {
      const { head, turn } = await load(savedChat(storage, chatId));
      const all = turn ? [...head.turns, { ...turn, view: viewOf(turn) }] : head.turns;
      return all.flatMap(({ id, message, view, isBlocked }) => (isBlocked ? [] : { id, message, view }));
    },
    async delete(chatId) {
      const chat = savedChat(storage, chatId);
      await retry(() => deleteChat(store, chat));
    },
  };
}

function isDecided({ approvalId, approved }: Decision, runs: TurnRun[]): boolean {
  return runs.some(({ decisions }) =>
    decisions?.some((known) => known.approvalId === approvalId && known.approved === approved),
  );
}
