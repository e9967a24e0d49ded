export type { SendOptions } from "./delivery/deliver.js";
export type { RunLogEntry, RunLogEvent, RunLogRecord, StartedRecord } from "./delivery/log-records.js";
export type { RunOutcome } from "./delivery/outcome.js";
export { openRunLog, type RunLog, type RunLogOptions } from "./delivery/run-log.js";
export { sendNdjson } from "./delivery/send-ndjson.js";
export { type ResponseOptions, toNdjsonResponse } from "./delivery/to-ndjson-response.js";
export { extractToolCalls } from "./events/extract-tool-calls.js";
export type * from "./events/terms.js";
export { toRunOutputEvents } from "./events/to-run-output-events.js";
export type {
  AgentUpdatedEvent,
  CompletedEvent,
  RunErrorEvent,
  RunOutputEvent,
  RunOutputOptions,
  ToolCallEvent,
  ToolCallItem,
  ToolOutputEvent,
} from "./events/types.js";
export { createNdjsonTransform, type NdjsonOptions } from "./ndjson/create-ndjson-transform.js";
export type * from "./ndjson/records.js";
export { type RunOutputReadableOptions, toRunOutputReadable } from "./readable.js";
