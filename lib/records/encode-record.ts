import { encodeValue, isContainer, MAX_DEPTH, replaceHalfPairs, TOO_LARGE } from "./encode-value.js";

/** What `readRunOutput` accepts by default, less room for a framing's prefix. */
const MAX_LENGTH = 64 * 2 ** 20 - 64;
/** The fields that hold a tool's data or a file, and those that lead to them. */
const TOOL_VALUES = new Set(["output", "arguments", "data", "url"]);
const HOLDERS = new Set(["item", "event", "toolCalls", "interruptions", "history"]);
/** Valid in JSON strings, but line breaks to some readers. */
const LINE_BREAKS = ["\u0085", "\u2028", "\u2029"];
const NEEDS_ESCAPE = /["\\\p{Control}\p{Surrogate}\u2028\u2029]/u;

/** A tool's value that has been encoded already. It goes into a record in the value's place. */
export class EncodedValue {
  readonly json: string | undefined;

  constructor(json: string | undefined) {
    this.json = json;
  }
}

const DELTA_START = '{"type":"text_delta","delta":"';

/** Returns a string as JSON. Most deltas need no escape, and are quoted faster by hand. */
export function quote(text: string): string {
  return NEEDS_ESCAPE.test(text) ? replaceHalfPairs(JSON.stringify(text)) : `"${text}"`;
}

/** Reads one record's JSON. A delta that {@link encodeDelta} did not have to escape needs no parser. */
export function decodeRecord<TRecord>(json: string): TRecord {
  const isPlainDelta =
    json.startsWith(DELTA_START) &&
    json.indexOf('"', DELTA_START.length) === json.length - 2 &&
    !json.includes("\\");
  return isPlainDelta
    ? ({ type: "text_delta", delta: json.slice(DELTA_START.length, -2) } as TRecord)
    : JSON.parse(json);
}

/** Returns the line of a text delta. Nearly every line is one, and it needs none of the care below. */
export function encodeDelta(delta: string): string {
  if (!NEEDS_ESCAPE.test(delta)) return `${DELTA_START}${delta}"}\n`;
  return escapeLineBreaks(`{"type":"text_delta","delta":${replaceHalfPairs(JSON.stringify(delta))}}\n`);
}

/** Returns a record as one line of JSON, with its LF. */
export function encodeRecord(record: object): string {
  const pieces: string[] = [];
  /** Where in `pieces` the tool values are. */
  const toolValues: number[] = [];

  /** Writes a record, or a part of one that may hold tool values, a field at a time. */
  const write = (holder: unknown, depth: number, ancestors: unknown[]): void => {
    const fields = depth < MAX_DEPTH && !ancestors.includes(holder) ? fieldsOf(holder) : undefined;
    if (!fields) {
      pieces.push(ancestors.includes(holder) ? '"[Circular]"' : (encodeValue(holder, depth) ?? "null"));
      return;
    }
    const isArray = Array.isArray(holder);
    pieces.push(isArray ? "[" : "{");
    for (const [index, [key, value]] of fields.entries()) {
      pieces.push(`${index > 0 ? "," : ""}${isArray ? "" : `${encodeValue(key, 0)}:`}`);
      if (isArray || HOLDERS.has(key)) write(value, depth + 1, [...ancestors, holder]);
      else {
        const json = value instanceof EncodedValue ? value.json : encodeValue(value, depth + 1);
        if (TOOL_VALUES.has(key)) toolValues.push(pieces.length);
        pieces.push(json ?? "null");
      }
    }
    pieces.push(isArray ? "]" : "}");
  };
  write(record, 0, []);

  pieces.push("\n");
  // An escape makes six characters of one.
  if (lengthOf(pieces) * 6 > MAX_LENGTH) return makeFit(pieces.map(escapeLineBreaks), toolValues).join("");
  // Unlike `join`, `+` does not copy a large value.
  return escapeLineBreaks(pieces.reduce((line, piece) => line + piece));
}

/** Replaces the largest tool values by a marker, until a reader would take the line. */
function makeFit(pieces: string[], toolValues: number[]): string[] {
  const lengthAt = (index: number) => (pieces[index] as string).length;
  let excess = lengthOf(pieces) - MAX_LENGTH;
  for (const index of toolValues.sort((a, b) => lengthAt(b) - lengthAt(a))) {
    if (excess <= 0 || lengthAt(index) <= TOO_LARGE.length) break;
    excess -= lengthAt(index) - TOO_LARGE.length;
    pieces[index] = TOO_LARGE;
  }
  return pieces;
}

function lengthOf(pieces: string[]): number {
  return pieces.reduce((sum, { length }) => sum + length, 0);
}

function escapeLineBreaks(json: string): string {
  return LINE_BREAKS.filter((character) => json.includes(character)).reduce(
    (text, character) =>
      text.replaceAll(character, `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`),
    json,
  );
}

/** Returns the fields that JSON would write; `undefined` unless it is a plain object or array that can be read. */
function fieldsOf(holder: unknown): [string, unknown][] | undefined {
  try {
    if (!isContainer(holder)) return undefined;
    if (Array.isArray(holder)) return Array.from(holder, (element) => ["", element]);
    return Object.entries(holder).filter(([, value]) => value !== undefined);
  } catch {
    return undefined;
  }
}
