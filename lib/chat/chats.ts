import { randomUUID } from "node:crypto";
import type { AgentInputItem } from "@openai/agents";
import { parseAfter, type StoredRun } from "../lines/stored-run.js";
import {
  type ChatRequest,
  type ChatTurn,
  checkRequest,
  type Refusal,
  refusal,
} from "../protocols/requests.js";
import type { AnyAgent } from "../sdk/events.js";
import { type FollowOptions, IS_CLOSED } from "../store/run-store.js";
import { cleanItems } from "./history/clean-items.js";
import { historyOf } from "./history/history.js";
import { importedTurns } from "./history/imports.js";
import { followTurn } from "./journal/follow.js";
import { removeFormat1 } from "./journal/format-1.js";
import { type Journal, openJournal, TAGS, untilSettled } from "./journal/journal.js";
import { latestTurn, loadChat, loadSituation, tagsFor } from "./journal/load.js";
import { appendTo, type Snapshot, type StoredTurn } from "./journal/snapshot.js";
import {
  type ChatRunOptions,
  type ChatsOptions,
  checkCount,
  checkObject,
  checkOptions,
  OTHER_HISTORIES,
} from "./options.js";
import { type Instance, startRun } from "./running/owner.js";
import { planRequest, stillRunning } from "./running/plan.js";
import { ownedRun, stopTurn, waitForEnd } from "./running/stop.js";
import type { Turn, TurnRun } from "./turns/facts.js";
import { viewOf } from "./turns/turn-lines.js";

/** Chooses a page of a chat's turns. */
export interface TurnsOptions {
  /** Gives only this many of the newest. @defaultValue all */
  limit?: number;
  /** Gives only turns before the one with this id. */
  before?: string;
}

/** Conversations. Whoever knows a chat's id can use it, so put the user into the id. */
export interface Chats<TContext = unknown> {
  /**
   * Starts the run that a request asks for. The same request again follows the run that it started.
   * Rejects with a `Refusal` for a bad request, and if the chat cannot take it now.
   */
  send(chatId: string, request: ChatRequest, runOptions?: ChatRunOptions<TContext>): Promise<StoredRun>;
  /** Resolves with the latest turn as one sequence across its pauses, or `undefined` if the chat has no run. */
  follow(chatId: string, options?: FollowOptions): Promise<StoredRun | undefined>;
  /**
   * Stops the running turn, and resolves with whether there was one. The chat then takes the next message.
   * @param options with `turnId`, which is a turn's id or its message's, only that turn is stopped.
   */
  cancel(chatId: string, options?: { turnId?: string }): Promise<boolean>;
  /** Resolves with what a page needs to draw the latest branch of the conversation, oldest first. */
  turns(chatId: string, options?: TurnsOptions): Promise<ChatTurn[]>;
  /** Resolves with the items that the next turn's model would get before its message. */
  history(chatId: string): Promise<AgentInputItem[]>;
  /** Adds the server's own items, as for an import. It is refused while a run is going or a pause waits. */
  append(chatId: string, items: AgentInputItem[]): Promise<void>;
  /** Stops a chat, and removes all of its content from the storage. */
  delete(chatId: string): Promise<void>;
}

/** Returns chats whose history, approvals and runs are kept on the server. */
export function createChats<TAgent extends AnyAgent, TContext = unknown>(
  options: ChatsOptions<TAgent, TContext>,
): Chats<TContext> {
  const instance: Instance = { ...checkOptions(options as ChatsOptions), owned: new Map() };
  const { store, maxHistoryTurns } = instance;
  const journalOf = (chatId: string) => openJournal(instance.storage, chatId, instance.leaseMs);

  /** Calls `use` on the chat as it stands, and again on a new snapshot if that gives `undefined` or was stale. */
  const withChat = <T>(journal: Journal, tags: string[], use: (chat: Snapshot) => Promise<T | undefined>) =>
    untilSettled(journal, async () => {
      const chat = await loadChat(journal, instance.oldStorages, tags);
      const result = chat.isStale ? undefined : await use(chat);
      return chat.isStale ? undefined : result;
    });

  /** A turn that this instance is running is ahead of the storage, but its ending counts only once it is saved. */
  const freshest = (turn: StoredTurn): Turn => {
    const live = ownedRun(instance, turn)?.turn;
    return live && !live.end ? live : turn;
  };

  const cancel = (journal: Journal, isMeant: (turn: Turn) => boolean) =>
    withChat(journal, [], async (chat) => {
      const turn = await latestTurn(chat);
      return turn && !turn.end && !chat.isStale && isMeant(turn) ? stopTurn(instance, chat, turn) : false;
    });

  async function follow(
    { journal, version }: Snapshot,
    turn: StoredTurn,
    after: number,
    started?: StoredRun,
  ) {
    const { runId } = turn.runs.at(-1) as TurnRun;
    const live = started ?? (turn.end ? undefined : await store.follow(runId).catch(() => undefined));
    const stop = () => cancel(journal, ({ runs }) => runs.at(-1)?.runId === runId);
    return followTurn({ journal, version }, turn, {
      after,
      live,
      stop,
      isClosed: Reflect.get(store, IS_CLOSED),
    });
  }

  return {
    async send(chatId, given, runOptions = {}) {
      const [journal, request] = [journalOf(chatId), checkRequest(given)];
      const other = OTHER_HISTORIES.find((name) => Reflect.get(runOptions, name) !== undefined);
      if (other) throw new TypeError(`${other} cannot be used in a chat, which keeps the history itself.`);

      return withChat(journal, tagsFor(request), async (chat) => {
        const situation = await loadSituation(chat, request);
        if (chat.isStale) return undefined;
        if (situation.latest) situation.latest.isStopping ||= freshest(situation.latest).isStopping;
        const fresh = {
          runId: randomUUID(),
          turnId: randomUUID(),
          time: new Date().toISOString(),
          maxHistoryTurns,
        };
        const plan = planRequest(situation, request, fresh);
        if (plan.action === "refuse") throw plan.error;
        if (plan.action === "follow") return follow(chat, plan.turn, plan.after);
        if (plan.action === "wait") return waitForEnd(instance, chat, plan.turn).then(() => undefined);
        const started = await startRun(instance, chatId, chat, plan.additions, runOptions as ChatRunOptions);
        if (!started) return undefined;
        return follow(
          chat,
          { ...started.turn, shared: [] },
          (started.turn.runs.at(-1) as TurnRun).after,
          started.live,
        );
      });
    },

    async follow(chatId, given) {
      const count = parseAfter(checkObject(given).after);
      const [stored] = await withChat(journalOf(chatId), [], async (chat) => {
        const turn = await latestTurn(chat);
        return turn?.runs.length ? [await follow(chat, turn, count)] : [];
      });
      return stored;
    },

    async cancel(chatId, given) {
      const { turnId } = checkObject(given);
      return cancel(journalOf(chatId), ({ id, message }) => [undefined, id, message?.id].includes(turnId));
    },

    async turns(chatId, given) {
      const { limit, before } = checkObject(given);
      const count = checkCount("limit", limit);
      const tags = before === undefined ? [] : [TAGS.turn(before)];
      const turns = await withChat(journalOf(chatId), tags, async (chat) => {
        const next = before === undefined ? undefined : await chat.turn((await chat.find(tags))[0]);
        if (before === undefined) await latestTurn(chat);
        else if (!next && !chat.isStale) throw refusal("unknown_turn", "before names no turn of this chat.");
        return chat.branch(next?.parent ?? chat.count, count, isShown);
      });
      return turns.map(freshest).map((turn) => {
        const { id, time, message } = turn;
        return { id, ...(time && { time }), ...(message && { message }), view: viewOf(turn) };
      });
    },

    history: async (chatId) =>
      withChat(journalOf(chatId), [], async (chat) => {
        await latestTurn(chat);
        return cleanItems(
          historyOf((await chat.branch(chat.count, maxHistoryTurns ?? Infinity)).map(freshest)),
        );
      }),

    async append(chatId, items) {
      const [journal, turnsAfter] = [journalOf(chatId), await importedTurns(items, instance)];
      await withChat(journal, [], async (chat) => {
        const latest = await latestTurn(chat);
        if (chat.isStale) return undefined;
        if (latest && !latest.end) throw stillRunning();
        if (latest?.end?.pause) throw refusal("turn_paused", "A call is waiting for a decision or a result.");
        return items.length === 0 || appendTo(chat, turnsAfter(latest));
      });
    },

    async delete(chatId) {
      const journal = journalOf(chatId);
      // First, so that a migration which is under way finds its journal gone, or else has nothing to move.
      await removeFormat1(journal, instance.oldStorages);
      await withChat(journal, [], async (chat) => {
        const turn = await latestTurn(chat);
        if (!turn || turn.end || chat.isStale) return true;
        const owned = ownedRun(instance, turn);
        if (owned) owned.isDeleted = true;
        return stopTurn(instance, chat, turn).catch(
          (thrown: Refusal) => thrown.code === "turn_running" || Promise.reject(thrown),
        );
      });
      await untilSettled(journal, async () => {
        // A read that finds no journal may be stale. Creating one proves that there was none.
        const version = (await journal.read(0, 0)) ?? (await journal.append(undefined, []));
        return (version && (await journal.delete(version))) || undefined;
      });
    },
  };
}

/** A blocked message is not shown, nor is a turn that `append` made of system items alone. */
function isShown(turn: Turn): boolean {
  return turn.message ? !turn.end?.isBlocked : viewOf(turn).parts.length > 0;
}
