// What users call on chats.
import type { AgentInputItem } from "@openai/agents";
import type { StoredRun } from "../lines/stored-run.js";
import type { ChatRequest, ChatTurn } from "../protocols/requests.js";
import type { FollowOptions } from "../store/run-store.js";
import type { ChatRunOptions } from "./options.js";

/** Chooses a page of a chat's turns. `limit` and `before` take what a URL's query gives, so `null` is the same as none. */
export interface TurnsOptions {
  /** Gives only this many of the newest. @defaultValue all */
  limit?: number | null | undefined;
  /** Gives only turns before the one with this id. */
  before?: string | null | undefined;
  /** Gives every turn that is stored, also those that were dropped or blocked. @defaultValue false */
  all?: boolean | undefined;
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
   * @param options with `turnId`, which is a turn's id or its message's, only that turn is stopped, also at a pause.
   */
  cancel(chatId: string, options?: { turnId?: string | null | undefined }): Promise<boolean>;
  /** Resolves with what a page needs to draw the latest branch of the conversation, oldest first. */
  turns(chatId: string, options?: TurnsOptions): Promise<ChatTurn[]>;
  /** Resolves with the items that the next turn's model would get before its message. */
  history(chatId: string): Promise<AgentInputItem[]>;
  /** Adds the server's own items, as for an import. It is refused while a run is going or a pause waits. */
  append(chatId: string, items: AgentInputItem[]): Promise<void>;
  /** Stops a chat, and removes all of its content from the storage, even if the chat is damaged. */
  delete(chatId: string): Promise<void>;
}
