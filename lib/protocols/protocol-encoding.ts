import { randomUUID } from "node:crypto";
import { splitLines } from "../lines/lines.js";
import { decodeRecord } from "../records/encode-record.js";
import { maskedError } from "../records/to-record.js";
import { toError } from "../sdk/errors.js";
import { type Encoding, sse } from "./encoding.js";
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
  /** The last event that the client has. The protocol runs up to there in silence. */
  lastEvent?: EventId | undefined;
}

/** Reads a `Last-Event-ID`; `undefined` if it is none of ours. */
export function parseEventId(text: unknown): EventId | undefined {
  const [, records, messages = 0] = /^(\d{1,15})(?:\.(\d{1,15}))?$/.exec(String(text)) ?? [];
  return records ? [Number(records), Number(messages)] : undefined;
}

/** Starts a protocol for one response. It and the encoding's methods throw an error that names the protocol. */
export function protocolEncoding(protocol: Protocol, place: Place): Encoding {
  if (typeof protocol?.start !== "function") {
    throw new TypeError("protocol must be an object with a start method, such as uiMessages() returns.");
  }
  const {
    id = randomUUID(),
    isTurn = false,
    after = 0,
    lastEvent: [sentRecords, sentMessages] = [-1, 0],
  } = place;
  const messages: string[] = [];
  const send = (message: unknown) =>
    void messages.push(typeof message === "string" ? toData(message) : JSON.stringify(message));
  const skipped = isTurn && protocol.readsWholeTurn ? 0 : after;
  const response = { id, isTurn, position: skipped, after, send, discard: () => void messages.splice(0) };
  const take = wrapProtocolErrors(() => protocol.start(response));
  if (typeof take !== "function")
    throw new TypeError("A protocol's start must return the function that takes records.");
  let [records, partial] = [after, 0];
  let hasEnding = false;

  function frame(endsRecord: boolean): string {
    let text = "";
    for (let index = 0; index < messages.length; index++) {
      if (endsRecord && index === messages.length - 1) [records, partial] = [response.position, 0];
      else partial++;
      if (records < sentRecords || (records === sentRecords && partial <= sentMessages)) continue;
      text += `id: ${partial > 0 ? `${records}.${partial}` : records}\ndata: ${messages[index]}\n\n`;
    }
    messages.length = 0;
    if (endsRecord) [records, partial] = [response.position, 0];
    return text;
  }

  function encodeLine(line: string): string {
    response.position++;
    for (const json of line.includes("\r") ? line.split("\r") : [line]) {
      const record = decodeRecord<ProtocolRecord>(json);
      hasEnding ||= record.type === "completed" || record.type === "error";
      const returned: unknown = take(record);
      if (returned instanceof Promise) {
        returned.catch(() => {});
        throw new TypeError("It cannot be async.");
      }
    }
    return response.position > after ? frame(true) : "";
  }

  const plain = sse(place.lastEvent ? 1 : after);
  return {
    headers: { ...plain.headers, ...protocol.headers },
    opening: frame(false),
    heartbeat: plain.heartbeat,
    skipped,
    encode: (lines) =>
      wrapProtocolErrors(() => splitLines(lines).reduce((text, line) => text + encodeLine(line), "")),
    // `map` has dropped the last record.
    finish: () =>
      hasEnding ? "" : wrapProtocolErrors(() => encodeLine(JSON.stringify(maskedError("run_failed")))),
  };
}

function toData(text: string): string {
  return text.includes("\n") || text.includes("\r") ? text.replace(/\r\n?|\n/g, "\ndata: ") : text;
}

function wrapProtocolErrors<T>(call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    throw new Error(`The protocol failed: ${toError(thrown).message}`, { cause: thrown });
  }
}
