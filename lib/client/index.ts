export type * from "../events/terms.js";
export type * from "../ndjson/records.js";
export { type ReadOptions, type ReadRecord, readRunOutput } from "./read-run-output.js";
export { RunOutputError, type RunOutputErrorCode } from "./run-output-error.js";
export type { RunOutputSource } from "./source.js";
