export type { ReaderOptions } from "../readers.js";
export type { ChatRequest } from "../requests.js";
export type { ToolProgressData, UiChunk, UiMessageMetadata } from "./chunks.js";
export { readUiMessageRequest, type UiMessageRequest } from "./read-request.js";
export { toUiMessages, type UiMessage } from "./to-ui-messages.js";
export { type UiMessagesOptions, uiMessages } from "./ui-messages.js";
