// This folder imports nothing from outside it at run time, so that a page can load it as it is.
export type * from "../wire/index.js";
export type * from "../wire/view.js";
export { type BrowserTools, createBrowserToolRunner } from "./browser-tools.js";
export {
  type ChatConnection,
  type ChatConnectionOptions,
  type ConnectionState,
  createChatConnection,
  describeWait,
} from "./chat-connection.js";
export type { Resume } from "./connection.js";
export {
  type KeptMessage,
  type OpenChat,
  type OpenChatOptions,
  openChat,
} from "./open-chat.js";
export type { ReadOptions } from "./read-batches.js";
export { type ReadRecord, readRunOutput } from "./read-run-output.js";
export { readRunView, type ViewOptions } from "./read-run-view.js";
export { reduceRun } from "./reduce-run.js";
export { RunOutputError } from "./run-output-error.js";
export type { SavedItem } from "./saved-items.js";
export type { RunOutputSource } from "./source.js";
