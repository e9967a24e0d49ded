import type { ErrorRecord, RunErrorCode } from "../protocol/records.js";

/** An error line's code, or what kept the run from being read. */
export type RunOutputErrorCode =
  RunErrorCode | "truncated" | "http_status" | "invalid_line" | "line_too_long";

/** Thrown by `readRunOutput` when a run failed or could not be read to its end; `code` tells which. */
export class RunOutputError extends Error {
  override readonly name = "RunOutputError";
  readonly code: RunOutputErrorCode;
  /** For `invalid_line` and `line_too_long`: the line's number, from 1. */
  readonly line?: number;
  /** For `http_status`: the response's status. */
  readonly status?: number;

  constructor(
    code: RunOutputErrorCode,
    message: string,
    details: { line?: number; status?: number; cause?: unknown } = {},
  ) {
    super(message, details);
    this.code = code;
    this.line = details.line;
    this.status = details.status;
  }
}

/** Returns an error record's code and message, whatever a server's `map` has left of them. */
export function readErrorRecord({ error }: Partial<ErrorRecord>): { code: RunErrorCode; message: string } {
  const { code, message } = error ?? {};
  return {
    code: typeof code === "string" ? code : "run_failed",
    message: typeof message === "string" ? message : "The run failed.",
  };
}
