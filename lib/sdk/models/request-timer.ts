import type { SdkUsage } from "../usage.js";

/** A model request that has ended, well or not. */
export interface EndedRequest {
  model: string | undefined;
  /** Unset where the provider reported none. */
  usage: SdkUsage | undefined;
  durationMs: number;
}

/**
 * Times one agent run's model requests, and reports each once. The SDK has no event for the sending of a request,
 * so one counts from whatever came before it: the run's start, a tool's output, a handoff or the last response.
 */
export class RequestTimer {
  /** `"due"`: a request may have been sent. `"open"`: its provider has been heard from. `"over"`: it is reported. */
  #stage: "due" | "open" | "over" = "due";
  /** By `performance.now()`. */
  #startedAt: number;
  readonly #report: (request: EndedRequest) => void;

  constructor(report: (request: EndedRequest) => void, startedAt = performance.now()) {
    this.#report = report;
    this.#startedAt = startedAt;
  }

  /** A response has begun, and has not been reported. */
  get isOpen(): boolean {
    return this.#stage === "open";
  }

  /** Notes that the run has done something between two requests. */
  restart(): void {
    this.#stage = "due";
    this.#startedAt = performance.now();
  }

  /** Notes that a response has begun. */
  open(): void {
    this.#stage = "open";
  }

  /** Notes that a request has failed, perhaps with no event at all. One that was answered in full stays reported. */
  noteFailure(): void {
    if (this.#stage === "due") this.open();
  }

  /** Reports the request. */
  end(model: string | undefined, usage: SdkUsage | undefined): void {
    const now = performance.now();
    const durationMs = Math.round(now - this.#startedAt);
    this.#stage = "over";
    this.#startedAt = now;
    this.#report({ model, usage, durationMs });
  }
}
