// Runs a protocol for one response, and frames its messages as server-sent events that can be resumed.
import { randomUUID } from "node:crypto";
import { type Lines, splitLines } from "../lines/lines.js";
import { decodeRecord } from "../records/encode-record.js";
import { maskedError } from "../records/to-record.js";
import { toError } from "../sdk/errors.js";
import { type Encoding, SSE_HEADERS, SSE_HEARTBEAT } from "./encoding.js";
import type { Protocol, ProtocolRecord } from "./protocol.js";

/** An event's id: the records that are sent whole, and the messages of the next one. It is written `3` or `3.1`. */
export type EventId = [records: number, messages: number];

/** Where a response begins. */
export interface Place {
  /** The answer's id, where it has one already. */
  id?: string | undefined;
  isTurn?: boolean;
  /** How many of the run's records precede the response. */
  after?: number;
  /** The last event that the client has. The protocol runs up to there, and nothing is sent for it. */
  lastEvent?: EventId | undefined;
}

/** Holds a protocol's messages until their record is done, since the last one gets the record's own id. */
interface Outbox {
  send(message: unknown): void;
  discard(): void;
  /** Returns the messages before the first record as events, without those that the client has. */
  flushOpening(): string;
  /** Does the same for the messages of the record with this number. */
  flush(position: number): string;
}

/** Reads a `Last-Event-ID`; `undefined` if it is none of ours. */
export function parseEventId(text: unknown): EventId | undefined {
  const match = /^(\d{1,15})(?:\.(\d{1,15}))?$/.exec(String(text));
  return match ? [Number(match[1]), Number(match[2] ?? 0)] : undefined;
}

/** Starts a protocol for one response. It and the encoding's methods throw an error that names the protocol. */
export function protocolEncoding(protocol: Protocol, place: Place): Encoding {
  if (typeof protocol?.start !== "function") {
    throw new TypeError("protocol must be an object with a start method, such as uiMessages() returns.");
  }
  const { id = randomUUID(), isTurn = false, after = 0, lastEvent } = place;
  const outbox = createOutbox(after, lastEvent);
  const skipped = isTurn && protocol.readsWholeTurn ? 0 : after;
  const response = { id, isTurn, position: skipped, after, send: outbox.send, discard: outbox.discard };
  const take = wrapProtocolErrors(() => protocol.start(response));
  if (typeof take !== "function")
    throw new TypeError("A protocol's start must return the function that takes records.");
  let hasEnding = false;

  function give(json: string): void {
    const record = decodeRecord<ProtocolRecord>(json);
    if (record.type === "completed" || record.type === "error") hasEnding = true;
    refusePromise(take(record));
  }

  function encodeLines(lines: Lines): string {
    // A line has its record's boundaries before it, each ended by CR.
    const hasBoundaries = lines.text.includes("\r");
    let text = "";
    for (const line of splitLines(lines)) {
      response.position++;
      if (hasBoundaries && line.includes("\r")) line.split("\r").forEach(give);
      else give(line);
      if (response.position > after) text += outbox.flush(response.position);
    }
    return text;
  }

  return {
    headers: { ...SSE_HEADERS, ...protocol.headers },
    opening: outbox.flushOpening(),
    heartbeat: SSE_HEARTBEAT,
    skipped,
    encode: (lines) => wrapProtocolErrors(() => encodeLines(lines)),
    finish() {
      if (hasEnding) return "";
      // `map` has dropped the last record.
      const text = `${JSON.stringify(maskedError("run_failed"))}\n`;
      return wrapProtocolErrors(() => encodeLines({ text, count: 1 }));
    },
  };
}

function createOutbox(after: number, [seenRecords, seenMessages]: EventId = [-1, 0]): Outbox {
  /** The latest message, which is apart from the others since most records have only one. */
  let latest: string | undefined;
  const earlier: string[] = [];
  // The two numbers of the latest event's id.
  let records = after;
  let messages = 0;

  function frame(data: string): string {
    const isSeen = records < seenRecords || (records === seenRecords && messages <= seenMessages);
    if (isSeen) return "";
    return messages > 0
      ? `id: ${records}.${messages}\ndata: ${data}\n\n`
      : `id: ${records}\ndata: ${data}\n\n`;
  }

  function frameEarlier(): string {
    let text = "";
    for (const data of earlier.splice(0)) {
      messages++;
      text += frame(data);
    }
    return text;
  }

  return {
    send(message) {
      if (latest !== undefined) earlier.push(latest);
      latest = typeof message === "string" ? toData(message) : JSON.stringify(message);
    },
    discard() {
      earlier.length = 0;
      latest = undefined;
    },
    flushOpening() {
      if (latest !== undefined) earlier.push(latest);
      latest = undefined;
      return frameEarlier();
    },
    flush(position) {
      let text = earlier.length > 0 ? frameEarlier() : "";
      records = position;
      messages = 0;
      if (latest !== undefined) text += frame(latest);
      latest = undefined;
      return text;
    },
  };
}

/** A line break would end the event's field, so each further line gets a field of its own. */
function toData(text: string): string {
  return text.includes("\n") || text.includes("\r") ? text.replace(/\r\n?|\n/g, "\ndata: ") : text;
}

function refusePromise(returned: unknown): void {
  if (!(returned instanceof Promise)) return;
  // Its rejection would otherwise end the process.
  returned.catch(() => {});
  throw new TypeError("It cannot be async.");
}

function wrapProtocolErrors<T>(call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    throw new Error(`The protocol failed: ${toError(thrown).message}`, { cause: thrown });
  }
}
