import { encodeValue, isContainer, MAX_DEPTH, replaceHalfPairs, TOO_LARGE } from "./encode-value.js";

/** What `readRunOutput` accepts by default, less room for a framing's prefix. */
const MAX_LENGTH = 64 * 2 ** 20 - 64;
/** The fields that hold a tool's data or a file. Only these give way in a line that is too long. */
const TOOL_VALUE_FIELDS = new Set(["output", "arguments", "data", "url"]);
/** The fields that those can be inside of. */
const HOLDER_FIELDS = new Set(["item", "event", "toolCalls", "interruptions", "history"]);
/** Valid in JSON strings, but line breaks to some readers. */
const LINE_BREAKS = [
  { character: "\u0085", escaped: "\\u0085" },
  { character: "\u2028", escaped: "\\u2028" },
  { character: "\u2029", escaped: "\\u2029" },
];
const NEEDS_ESCAPE = /["\\\p{Control}\p{Surrogate}\u2028\u2029]/u;
const DELTA_START = '{"type":"text_delta","delta":"';

/** A line that is being written, in pieces. */
interface Draft {
  pieces: string[];
  /** The indexes of the pieces that are tool values. */
  toolValues: number[];
}

/** A tool's value that has been encoded already. It goes into a record in the value's place. */
export class EncodedValue {
  readonly json: string | undefined;

  constructor(json: string | undefined) {
    this.json = json;
  }
}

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
  if (!isPlainDelta) return JSON.parse(json);
  return { type: "text_delta", delta: json.slice(DELTA_START.length, -2) } as TRecord;
}

/** Returns the line of a text delta. Nearly every line is one, and it needs none of the care below. */
export function encodeDelta(delta: string): string {
  if (!NEEDS_ESCAPE.test(delta)) return `${DELTA_START}${delta}"}\n`;
  return escapeLineBreaks(`{"type":"text_delta","delta":${replaceHalfPairs(JSON.stringify(delta))}}\n`);
}

/** Returns a record as one line of JSON, with its LF. */
export function encodeRecord(record: object): string {
  const draft: Draft = { pieces: [], toolValues: [] };
  writeHolder(draft, record, []);
  const { pieces, toolValues } = draft;
  pieces.push("\n");
  // An escape makes six characters of one.
  const mayBeTooLong = lengthOf(pieces) * 6 > MAX_LENGTH;
  if (mayBeTooLong) return makeFit(pieces.map(escapeLineBreaks), toolValues).join("");
  // Unlike `join`, `+` does not copy a large value.
  return escapeLineBreaks(pieces.reduce((line, piece) => line + piece));
}

/** Writes a record, or a part of one that may hold tool values, a field at a time. */
function writeHolder(draft: Draft, holder: unknown, ancestors: unknown[]): void {
  const { pieces } = draft;
  if (ancestors.includes(holder)) {
    pieces.push('"[Circular]"');
    return;
  }
  const depth = ancestors.length;
  const fields = depth < MAX_DEPTH ? fieldsOf(holder) : undefined;
  if (!fields) {
    pieces.push(encodeValue(holder, depth) ?? "null");
    return;
  }
  const isArray = Array.isArray(holder);
  const path = [...ancestors, holder];
  let separator = "";
  pieces.push(isArray ? "[" : "{");
  for (const [key, value] of fields) {
    pieces.push(isArray ? separator : `${separator}${quote(key)}:`);
    separator = ",";
    if (isArray || HOLDER_FIELDS.has(key)) writeHolder(draft, value, path);
    else writeField(draft, key, value, depth + 1);
  }
  pieces.push(isArray ? "]" : "}");
}

function writeField({ pieces, toolValues }: Draft, key: string, value: unknown, depth: number): void {
  const json = value instanceof EncodedValue ? value.json : encodeValue(value, depth);
  if (TOOL_VALUE_FIELDS.has(key)) toolValues.push(pieces.length);
  pieces.push(json ?? "null");
}

/** Replaces the largest tool values by a marker, until a reader would take the line. */
function makeFit(pieces: string[], toolValues: number[]): string[] {
  const lengthAt = (index: number) => (pieces[index] as string).length;
  let excess = lengthOf(pieces) - MAX_LENGTH;
  const largestFirst = toolValues.toSorted((a, b) => lengthAt(b) - lengthAt(a));
  for (const index of largestFirst) {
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
  let text = json;
  for (const { character, escaped } of LINE_BREAKS) {
    if (text.includes(character)) text = text.replaceAll(character, escaped);
  }
  return text;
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
