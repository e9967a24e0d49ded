export type { DeliveryOptions } from "./delivery/delivery.js";
export type { StoredRun } from "./delivery/stored-run.js";
export { type NodeResponse, sendNdjson, sendSse } from "./http/node-senders.js";
export type { ConnectionOptions, SendOptions } from "./http/reply.js";
export { type ResponseOptions, toNdjsonResponse, toSseResponse } from "./http/web-senders.js";
export type {
  LogHistory,
  RunAccount,
  RunLogEntry,
  RunLogEvent,
  RunLogRecord,
  StartedRecord,
} from "./log/log-records.js";
export { type ReadLogOptions, readRunLog } from "./log/read-run-log.js";
export { openRunLog, type RunLog, type RunLogOptions } from "./log/run-log.js";
export type * from "./protocol/index.js";
export type { NdjsonOptions } from "./records/encoders.js";
export type { RunOutcome } from "./run/outcome.js";
export type { CloseOptions } from "./run/runs-in-flight.js";
export { toRunOutputEvents } from "./run/to-run-output-events.js";
export type {
  AgentUpdatedEvent,
  CompletedEvent,
  LiveEvent,
  RunErrorEvent,
  RunOutputEvent,
  RunOutputOptions,
  ToolCallEvent,
  ToolCallItem,
  ToolOutputEvent,
  ToolProgressEvent,
} from "./sdk/events.js";
export { extractToolCalls } from "./sdk/tools/extract-tool-calls.js";
export { reportProgress, reportSubAgent } from "./sdk/tools/reports.js";
export { createRunStore, type MemoryStoreOptions } from "./store/memory-store.js";
export type { FollowOptions, RunStore, StartOptions } from "./store/run-store.js";
export { createNdjsonTransform } from "./streams/create-ndjson-transform.js";
export { type RunOutputReadableOptions, toRunOutputReadable } from "./streams/to-run-output-readable.js";
