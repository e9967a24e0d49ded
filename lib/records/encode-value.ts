import { types } from "node:util";
import { isError } from "../sdk/errors.js";

/** Counted from the record. jq 1.6 refuses a line with more than 128 nested objects. */
export const MAX_DEPTH = 120;
/** Stands for a value that no line has room for. */
export const TOO_LARGE = '"[Too large]"';
/** Objects that all point at each other have factorially many paths, and each would be written out. */
const MAX_REPEATS = 1_000_000;
/** An escaped backslash is matched so that the text after it is not taken for an escape. */
const BACKSLASH_OR_HALF_PAIR = /\\\\|\\ud[89a-f][0-9a-f]{2}/g;

/**
 * Returns the JSON of any value without throwing. What JSON cannot hold is converted, or named by a
 * marker. Only `undefined` gives `undefined`.
 *
 * @param depth how many objects and arrays are around the value.
 */
export function encodeValue(value: unknown, depth: number): string | undefined {
  try {
    // Most values need no copy, and their JSON need not be searched.
    if (isPlain(value, depth)) return JSON.stringify(value);
    const json: string | undefined = JSON.stringify(toPlain(value, depth));
    return json && replaceHalfPairs(json);
  } catch (error) {
    // A RangeError is a string past the engine's limit. Anything else is a getter that threw only when read again.
    return error instanceof RangeError ? TOO_LARGE : '"[Unreadable]"';
  }
}

/**
 * Puts U+FFFD in the place of each half of a surrogate pair in the output of `JSON.stringify`, which escapes those
 * and leaves whole pairs as they are. jq, DuckDB and others refuse such an escape.
 */
export function replaceHalfPairs(json: string): string {
  if (!json.includes("\\ud")) return json;
  return json.replace(BACKSLASH_OR_HALF_PAIR, (match) => (match === "\\\\" ? match : "\ufffd"));
}

/** Returns a copy of a value that is encoded as the value would be now, whatever happens to it later. */
export function snapshot(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  try {
    if (isPlain(value, 1)) return structuredClone(value);
  } catch {
    // A proxy cannot be cloned, and a getter may throw.
  }
  return toPlain(value, 1);
}

/** Distinguishes an object literal or an array, with no `toJSON`, from every other value. */
export function isContainer(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  const isLiteral = prototype === Object.prototype || prototype === Array.prototype || prototype === null;
  return isLiteral && typeof (value as { toJSON?: unknown }).toJSON !== "function";
}

/** Returns whether `JSON.stringify` writes the value rightly: it needs no conversion, and its text is well-formed. */
function isPlain(root: unknown, rootDepth: number): boolean {
  let objects = 0;
  const check = (value: unknown, depth: number): boolean => {
    if (typeof value !== "object") return isJsonPrimitive(value);
    if (!isContainer(value)) return value === null || value.constructor === Date;
    objects++;
    // A cycle ends here, too.
    if (depth >= MAX_DEPTH || objects > MAX_REPEATS) return false;
    if (Array.isArray(value)) {
      for (const element of value) {
        if (!check(element, depth + 1)) return false;
      }
      return true;
    }
    for (const key in value) {
      if (!key.isWellFormed() || !check(value[key], depth + 1)) return false;
    }
    return true;
  };
  try {
    return check(root, rootDepth);
  } catch {
    return false;
  }
}

function isJsonPrimitive(value: unknown): boolean {
  if (typeof value === "string") return value.isWellFormed();
  return typeof value !== "bigint" && typeof value !== "function" && typeof value !== "symbol";
}

/** Copies a value into one that JSON can hold. */
function toPlain(root: unknown, rootDepth: number): unknown {
  const ancestors = new Set<object>();
  const seen = new Set<object>();
  let repeats = 0;

  /** The property is read in here, since a getter can throw. */
  const copy = (holder: object, key: string | number, depth: number): unknown => {
    try {
      const value: unknown = Reflect.get(holder, key);
      if (typeof value !== "object" || value === null) return fromPrimitive(value);
      if (seen.has(value)) {
        repeats++;
        if (repeats > MAX_REPEATS) return "[Repeated]";
      }
      if (ancestors.has(value)) return "[Circular]";
      seen.add(value);
      return copyChildren(value, isContainer(value) ? value : convert(value), depth);
    } catch {
      return "[Unreadable]";
    }
  };

  const copyChildren = (original: object, converted: unknown, depth: number): unknown => {
    if (typeof converted !== "object" || converted === null) return converted;
    const isArray = Array.isArray(converted);
    if (depth >= MAX_DEPTH) return isArray ? "[Array]" : "[Object]";
    const keys = isArray ? [...converted.keys()] : Object.keys(converted);
    ancestors.add(original);
    const children = keys.map((key) => copy(converted, key, depth + 1));
    ancestors.delete(original);
    if (isArray) return children;
    return Object.fromEntries(keys.map((key, index) => [key, children[index]]));
  };

  return copy([root], 0, rootDepth);
}

function fromPrimitive(value: unknown): unknown {
  if (typeof value === "function") return "[Function]";
  return typeof value === "bigint" || typeof value === "symbol" ? String(value) : value;
}

/**
 * Returns what stands for an object in JSON. The values inside it are left as they are. An Error's `toJSON` is not
 * called, since that of an HTTP client's error gives the request's headers.
 */
function convert(value: object, useToJson = true): unknown {
  if (isError(value)) return { name: value.name, message: value.message };
  const bytes = bytesOf(value);
  if (bytes) return bytes.toString("base64");
  if (useToJson && "toJSON" in value && typeof value.toJSON === "function") {
    const json: unknown = value.toJSON();
    return typeof json === "object" && json !== null ? convert(json, false) : fromPrimitive(json);
  }
  if (Array.isArray(value)) return value;
  if (types.isMap(value) || types.isSet(value) || types.isTypedArray(value)) return [...value];
  if (types.isBoxedPrimitive(value)) return fromPrimitive(value.valueOf());
  if (types.isRegExp(value)) return String(value);

  // A promise, a Response or a class with private fields has content, but shows no keys.
  const className = Object.getPrototypeOf(value)?.constructor?.name ?? "Object";
  const hidesContent = className !== "Object" && Object.keys(value).length === 0;
  return hidesContent ? `[${className}]` : value;
}

function bytesOf(value: object): Buffer | undefined {
  if (types.isAnyArrayBuffer(value)) return Buffer.from(value);
  const isBytes = types.isUint8Array(value) || types.isUint8ClampedArray(value) || types.isDataView(value);
  return isBytes ? Buffer.from(value.buffer, value.byteOffset, value.byteLength) : undefined;
}
