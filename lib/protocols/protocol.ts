import type { Boundary, RunOutputRecord } from "../wire/records.js";

/** What a protocol is given: the run's records, and the boundaries between them. */
export type ProtocolRecord = RunOutputRecord | Boundary;

/** One response, as its protocol sees it. */
export interface ProtocolResponse<TMessage> {
  /** Names the answer: a stored run's id, a chat's turn, or else a UUID. */
  readonly id: string;
  /** The answer is a chat's turn, which keeps its `id` across approvals. */
  readonly isTurn: boolean;
  /** The number of the current record in its run, from 1. Ids made of it are the same in every replay. */
  readonly position: number;
  /** How many of the run's records precede this response, as a pause and all before it precede its answer. */
  readonly after: number;
  /** Takes back what has been sent for those records. Call it when `position` is `after`. */
  discard(): void;
  /** Sends one server-sent event. A string is its data as it is, and anything else goes as JSON. */
  send(message: TMessage | string): void;
}

/**
 * Turns one response's records into the messages that its client reads, after `map` and after the store.
 * To resume after a `Last-Event-ID` it is run again from the start, so it must send the same for the same records.
 */
export interface Protocol<TMessage = unknown> {
  /** Added to the response's headers. */
  headers?: Record<string, string>;
  /** Is given a chat's turn from its first record, also in a response that begins `after` some. */
  readsWholeTurn?: boolean;
  /** Called once for each response. Returns the function that takes its records, up to `completed` or `error`. */
  start(response: ProtocolResponse<TMessage>): (record: ProtocolRecord) => void;
}
