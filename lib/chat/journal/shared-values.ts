// A turn has much of its content several times over: in the SDK's items, in what was sent, and in each paused state.
// So a long value is written once, as one of the turn's numbered shared values, and a reference to it everywhere else.
import { hasFields, mapFields, splitAtBase64 } from "./plain-data.js";

/** A string that begins with this is a reference. It lists the numbers of a value, or of the pieces of a text. */
const REFERENCE = "\0";
const SHARED_LENGTH = 256;
/** Each pause of a turn repeats most of the one before, so shorter values are worth sharing there, objects too. */
const SHARED_LENGTH_IN_PAUSE = 64;

/** What a writer knows of a turn's shared values. */
export interface SharedIndex {
  /** By the value's JSON. */
  numbers: Map<string, number>;
  count: number;
}

/** Returns the index that a writer needs to go on from these shared values. */
export function indexOf(values: unknown[]): SharedIndex {
  const numbers = new Map(values.map((value, number) => [JSON.stringify(value), number]));
  return { numbers, count: values.length };
}

/** Returns the JSON of a value with references, and that of each shared value which this has added to `index`. */
export function withReferences(value: unknown, index: SharedIndex): { json: string; added: string[] } {
  const added: string[] = [];

  function numberOf(json: string): number {
    const known = index.numbers.get(json);
    if (known !== undefined) return known;
    const number = index.count++;
    index.numbers.set(json, number);
    added.push(json);
    return number;
  }

  function referenceTo(pieces: string[]): string {
    return JSON.stringify(REFERENCE + pieces.map(numberOf).join());
  }

  function write(field: unknown, isInPause: boolean): string {
    if (typeof field === "string" && isShared(field, isInPause))
      return referenceTo(splitAtBase64(field).map((piece) => JSON.stringify(piece)));
    if (!hasFields(field) || (!isInPause && hasNothingToShare(field))) return JSON.stringify(field) ?? "null";
    const json = Array.isArray(field) ? writeList(field, isInPause) : writeObject(field, isInPause);
    return isInPause && json.length >= SHARED_LENGTH_IN_PAUSE ? referenceTo([json]) : json;
  }

  function writeList(list: unknown[], isInPause: boolean): string {
    return `[${Array.from(list, (element) => write(element, isInPause)).join()}]`;
  }

  function writeObject(object: object, isInPause: boolean): string {
    const fields = Object.entries(object)
      .filter(([, field]) => field !== undefined)
      .map(([key, field]) => `${JSON.stringify(key)}:${write(field, isInPause || key === "pause")}`);
    return `{${fields.join()}}`;
  }

  return { json: write(value, false), added };
}

/** Returns a value with each reference replaced by what it refers to. */
export function withoutReferences<T>(value: T, shared: unknown[]): T {
  function visit(field: unknown): unknown {
    if (hasFields(field)) return mapFields(field, visit);
    if (typeof field !== "string" || !field.startsWith(REFERENCE)) return field;
    const numbers = field.slice(REFERENCE.length).split(",");
    const pieces = numbers.map((number) => shared[Number(number)]);
    return typeof pieces[0] === "string" ? pieces.join("") : visit(pieces[0]);
  }

  return shared.length > 0 ? (visit(value) as T) : value;
}

/** A user's text that looks like a reference is shared too, since a shared text is never taken for one. */
function isShared(text: string, isInPause: boolean): boolean {
  return text.length >= (isInPause ? SHARED_LENGTH_IN_PAUSE : SHARED_LENGTH) || text.startsWith(REFERENCE);
}

/** Such a value can be written by one call of `JSON.stringify`. */
function hasNothingToShare(value: unknown): boolean {
  if (typeof value === "string") return !isShared(value, false);
  if (!hasFields(value)) return true;
  return !("pause" in value) && Object.values(value).every(hasNothingToShare);
}
