import type { AbortReason, ErrorRecord } from "../wire/records.js";
import type { RunOutputErrorCode } from "../wire/view.js";

/** Thrown when a request was refused, or a run failed or could not be read to its end; `code` says which. */
export class RunOutputError extends Error {
  override readonly name = "RunOutputError";
  readonly code: RunOutputErrorCode;
  /** For `invalid_line` and `line_too_long`: the line's number, from 1. */
  readonly line?: number;
  /** For a refusal, and for `http_status`: the response's status. */
  readonly status?: number;
  /** For `run_aborted`: a store's `cancel`, a shutdown or a timeout. */
  readonly reason?: AbortReason;
  /** The provider was busy, down, slow or out of reach, so the same request may pass later. */
  readonly retryable?: true;

  constructor(
    code: RunOutputErrorCode,
    message: string,
    details: { line?: number; status?: number; reason?: AbortReason; retryable?: true; cause?: unknown } = {},
  ) {
    super(message, details);
    this.code = code;
    this.line = details.line;
    this.status = details.status;
    this.reason = details.reason;
    this.retryable = details.retryable;
  }
}

/** Returns the error for a response that is not `ok`, and says no more than its status. */
export function statusError(status: number): RunOutputError {
  return new RunOutputError("http_status", `The server answered with status ${status}.`, { status });
}

/** Returns an error record's code and message, whatever a server's `map` has left of them. */
export function readErrorRecord({ error }: Partial<ErrorRecord>): ErrorRecord["error"] {
  const { code, message, reason, retryable } = error ?? {};
  return {
    code: typeof code === "string" ? code : "run_failed",
    message: typeof message === "string" ? message : "The run failed.",
    ...(reason && { reason }),
    ...(retryable === true && { retryable }),
  };
}
