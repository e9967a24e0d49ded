export type { ReaderOptions } from "../page-messages.js";
export type { ChatRequest } from "../requests.js";
export { type AgUiOptions, agUi } from "./ag-ui.js";
export type { AgUiEvent } from "./events.js";
export { type AgUiRequest, readAgUiRequest } from "./read-request.js";
export { type AgUiMessage, toAgUiMessages } from "./to-ag-ui-messages.js";
