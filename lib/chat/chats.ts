import { parseAfter } from "../lines/stored-run.js";
import { refusal } from "../protocols/refusal.js";
import { checkRequest } from "../protocols/requests.js";
import type { AnyAgent } from "../sdk/events.js";
import type { Chats } from "./api.js";
import { nextHistory } from "./history/history.js";
import { importedTurns } from "./history/imports.js";
import { appendTo } from "./journal/append.js";
import type { StoredTurn } from "./journal/entries.js";
import { movingFormat1 } from "./journal/format-1/move.js";
import { openJournal } from "./journal/journal.js";
import type { Snapshot } from "./journal/snapshot.js";
import { TURN_TAGS } from "./journal/tags.js";
import { withChat } from "./journal/with-chat.js";
import {
  type ChatsOptions,
  checkChatRunOptions,
  checkCount,
  checkId,
  checkObject,
  checkOptions,
} from "./options.js";
import { deleteChat } from "./running/delete.js";
import type { Instance } from "./running/owner.js";
import { stillRunning } from "./running/plan.js";
import { followRun, sendRequest } from "./running/send.js";
import { tagsFor } from "./running/situation.js";
import { cancelTurn, turnAsKnownHere } from "./running/stop.js";
import { listTurns } from "./turns/list-turns.js";

/** Returns chats whose history, approvals and runs are kept on the server. */
export function createChats<TAgent extends AnyAgent, TContext = unknown>(
  options: ChatsOptions<TAgent, TContext>,
): Chats<TContext> {
  const instance: Instance = { ...checkOptions(options as ChatsOptions), owned: new Map() };
  const journalOf = (chatId: string) => openJournal(instance.storage, chatId, instance.leaseMs);
  const asKnownHere = (turn: StoredTurn) => turnAsKnownHere(instance, turn);

  function read<T>(
    chatId: string,
    use: (chat: Snapshot) => Promise<T | undefined>,
    tags?: string[],
  ): Promise<T> {
    return withChat(journalOf(chatId), instance.cache, use, tags);
  }

  const chats: Chats = {
    async send(chatId, given, runOptions) {
      const request = checkRequest(given);
      const sending = { chatId, request, runOptions: checkChatRunOptions(runOptions) };
      return read(chatId, (chat) => sendRequest(instance, chat, sending), tagsFor(request));
    },

    async follow(chatId, given) {
      const after = parseAfter(checkObject(given).after);
      const chat = await read(chatId, async (snapshot) => snapshot);
      return chat.latest?.runs.length ? followRun(instance, chat, chat.latest, after) : undefined;
    },

    async cancel(chatId, given) {
      const turnId = checkId("turnId", checkObject(given).turnId);
      return read(chatId, (chat) => cancelTurn(instance, chat, turnId));
    },

    async turns(chatId, given) {
      const { limit, before, all } = checkObject(given);
      const page = {
        limit: checkCount("limit", limit),
        before: checkId("before", before),
        all: all === true,
      };
      const tags = page.before === undefined ? [] : [TURN_TAGS.withId(page.before)];
      return read(chatId, (chat) => listTurns(chat, page, asKnownHere), tags);
    },

    async history(chatId) {
      return read(chatId, (chat) => nextHistory(chat, instance.maxHistoryTurns, asKnownHere));
    },

    async append(chatId, items) {
      const turnsAfter = await importedTurns(items, instance);
      await read(chatId, async (chat) => {
        const { latest } = chat;
        if (latest && !latest.end) throw stillRunning();
        if (latest?.end?.pause) throw refusal("turn_paused", "A call is waiting for a decision or a result.");
        // `undefined` would make `withChat` try again.
        if (items.length === 0) return true;
        return appendTo(chat, turnsAfter(latest));
      });
    },

    async delete(chatId) {
      await deleteChat(instance, journalOf(chatId));
    },
  };
  return movingFormat1(chats, journalOf, options) as Chats<TContext>;
}
