export type { ReaderOptions } from "../readers.js";
export type { ChatRequest } from "../requests.js";
export { type AgUiOptions, agUi } from "./ag-ui.js";
export type { AgUiEvent } from "./events.js";
export type { AgUiMessage } from "./messages.js";
export { type AgUiRequest, readAgUiRequest } from "./read-request.js";
export { toAgUiMessages } from "./to-ag-ui-messages.js";
