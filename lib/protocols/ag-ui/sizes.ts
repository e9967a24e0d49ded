// AG-UI's client refuses an event of more than 10 MiB.

const MAX_VALUE_BYTES = 10 * 2 ** 20 - 2 ** 16;
/** A character takes up to six bytes as JSON. */
const MAX_PIECE_LENGTH = 2 ** 20;

/** Takes the place of a value that no event could hold. */
export const TOO_LARGE = "[Too large]";

/** Returns whether one event can hold a value. */
export function fits(value: unknown): boolean {
  return Buffer.byteLength(JSON.stringify(value)) <= MAX_VALUE_BYTES;
}

/** Returns the value, or a note in its place if no event could hold it. */
export function capped<T>(value: T): T | typeof TOO_LARGE {
  return value === undefined || fits(value) ? value : TOO_LARGE;
}

/** Returns a text in pieces that each fit an event. */
export function inPieces(text: string): [string, ...string[]] {
  if (text.length <= MAX_PIECE_LENGTH) return [text];
  const splitsPair = (text.codePointAt(MAX_PIECE_LENGTH - 1) as number) > 0xffff;
  const end = splitsPair ? MAX_PIECE_LENGTH - 1 : MAX_PIECE_LENGTH;
  return [text.slice(0, end), ...inPieces(text.slice(end))];
}
