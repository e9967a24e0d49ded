export { type NodeResponse, sendNdjson, sendSse } from "./http/node-senders.js";
export { sendRefusal, toRefusalResponse } from "./http/refusals.js";
export type { ProtocolOptions, SendOptions, StoredRunOptions } from "./http/reply.js";
export type { ConnectionOptions } from "./http/transmission.js";
export { type ResponseOptions, toNdjsonResponse, toSseResponse } from "./http/web-senders.js";
export type { DeliveryOptions } from "./lines/line-writer.js";
export type { StoredRun } from "./lines/stored-run.js";
export type {
  LogHistory,
  RunAccount,
  RunLogEvent,
  RunLogRecord,
  StartedRecord,
} from "./log/log-records.js";
export { type LogSource, type ReadLogOptions, type RunLogError, readRunLog } from "./log/read-run-log.js";
export { readRuns } from "./log/read-runs.js";
export { type LogWriteOptions, openRunLog, type RunLog, type RunLogOptions } from "./log/run-log.js";
export type { RunRow, RunRowStatus } from "./log/run-row.js";
export type { Protocol, ProtocolRecord, ProtocolResponse } from "./protocols/protocol.js";
export type { Refusal } from "./protocols/refusal.js";
export type { RefusalCode } from "./protocols/requests.js";
export type { NdjsonOptions } from "./records/encoders.js";
export type { RunOutcome } from "./run/outcome.js";
export type { RunLogEntry, RunOptions } from "./run/read-run.js";
export { reportProgress, reportSubAgent } from "./run/reports.js";
export type { CloseOptions } from "./run/runs-in-flight.js";
export { type RunEventOptions, toRunOutputEvents } from "./run/to-run-output-events.js";
export type {
  AgentUpdatedEvent,
  CompletedEvent,
  FileEvent,
  LiveEvent,
  ModelRequestEvent,
  RunErrorEvent,
  RunOutputEvent,
  RunOutputOptions,
  ToolCallEvent,
  ToolCallItem,
  ToolOutputEvent,
  ToolProgressEvent,
} from "./sdk/events.js";
export { extractToolCalls } from "./sdk/tools/extract-tool-calls.js";
export { createRunStore, type MemoryStoreOptions } from "./store/memory-store.js";
export type { FollowOptions, RunStore, StartOptions } from "./store/run-store.js";
export {
  type RunOutputReadable,
  type RunOutputReadableOptions,
  toRunOutputReadable,
} from "./streams/to-run-output-readable.js";
export { createNdjsonTransform, createSseTransform, type SseTransformOptions } from "./streams/transforms.js";
export type * from "./wire/index.js";
