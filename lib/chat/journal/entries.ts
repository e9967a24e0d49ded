// An entry as text. A turn has much of its content several times over: in the SDK's items, in what was sent, and in
// each paused state. So a large value is written once, in `shared`, and a reference to it everywhere else.
import type { Fact } from "../turns/facts.js";

/** One append's facts, all of one turn. */
export interface Entry {
  turn: number;
  /** The run is lost if the journal gets no further entry for this long. Unset once it has ended. */
  leaseMs?: number | undefined;
  /** Only on a turn's first entry: the earlier turn whose shared values come before this turn's own. */
  base?: number | undefined;
  facts: Fact[];
}

/** An entry whose references have not been resolved yet. */
export type PackedEntry = Entry & { shared?: unknown[] };

/** A turn's shared values: each as JSON, with its index. */
export type SharedIndex = Map<string, number>;

/** A string that begins with this is a reference. It lists the indexes of a value, or of the pieces of a text. */
const MARK = "\0";
const SHARED_LENGTH = 256;
/** A file's base64 is a piece of its own, since it comes bare, in a data: URL, and inside JSON text. */
const BASE64 = /((?<![A-Za-z0-9+/=])[A-Za-z0-9+/=]{1024}[A-Za-z0-9+/=]*)/;

/** Returns an entry's text, and adds the values that it is the first to have to `index`. */
export function encodeEntry({ facts, ...head }: Entry, index: SharedIndex = new Map()): string {
  const added: string[] = [];
  const share = (json: string): number => {
    if (!index.has(json)) index.set(json, index.size) && added.push(json);
    return index.get(json) as number;
  };
  const reference = (pieces: string[]) => JSON.stringify(MARK + pieces.map(share).join());

  /** @param isInState each pause of a turn repeats the objects of the one before, so those are shared too. */
  function pack(value: unknown, isInState: boolean): string {
    const sharedLength = isInState ? SHARED_LENGTH / 4 : SHARED_LENGTH;
    if (typeof value === "string") {
      if (value.length < sharedLength && !value.startsWith(MARK)) return JSON.stringify(value);
      return reference(value.split(BASE64).flatMap((piece) => (piece ? JSON.stringify(piece) : [])));
    }
    if (typeof value !== "object" || value === null || typeof Reflect.get(value, "toJSON") === "function")
      return JSON.stringify(value) ?? "null";
    if (!isInState && isSmall(value)) return JSON.stringify(value);
    const field = ([key, inner]: [string, unknown]) =>
      inner === undefined ? [] : `${JSON.stringify(key)}:${pack(inner, isInState || key === "pause")}`;
    const json = Array.isArray(value)
      ? `[${Array.from(value, (element) => pack(element, isInState)).join()}]`
      : `{${Object.entries(value).flatMap(field).join()}}`;
    return isInState && json.length >= sharedLength ? reference([json]) : json;
  }

  const packed = pack(facts, false);
  const shared = added.length > 0 ? `,"shared":[${added.join()}]` : "";
  return `${JSON.stringify(head).slice(0, -1)},"facts":${packed}${shared}}`;
}

/** Returns whether a value has nothing to share, so that it can be written in one call. */
function isSmall(value: unknown): boolean {
  if (typeof value === "string") return value.length < SHARED_LENGTH && !value.startsWith(MARK);
  if (typeof value !== "object" || value === null) return true;
  return !("pause" in value) && Object.values(value).every(isSmall);
}

/** Returns an entry's facts, and adds its shared values to those of its turn so far. */
export function unpackFacts({ facts, shared = [] }: PackedEntry, values: unknown[]): Fact[] {
  for (const value of shared) values.push(value);

  /** Copies only what has a reference inside, and leaves the shared values as they were written. */
  function unpack(value: unknown): unknown {
    if (typeof value === "string") {
      if (!value.startsWith(MARK)) return value;
      const pieces = Array.from(value.slice(1).split(","), (at) => values[Number(at)]);
      return typeof pieces[0] === "string" ? pieces.join("") : unpack(pieces[0]);
    }
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map(unpack);
    let copy: Record<string, unknown> | undefined;
    for (const key in value) {
      const inner = (value as Record<string, unknown>)[key];
      const unpacked = unpack(inner);
      if (unpacked === inner) continue;
      copy ??= { ...value };
      copy[key] = unpacked;
    }
    return copy ?? value;
  }

  return values.length > 0 ? (unpack(facts) as Fact[]) : facts;
}

/** Returns the index that a writer needs to go on from these shared values. */
export function indexOf(values: unknown[]): SharedIndex {
  return new Map(values.map((value, at) => [JSON.stringify(value), at]));
}
