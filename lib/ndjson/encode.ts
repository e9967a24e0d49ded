import { types } from "node:util";
import { configure } from "safe-stable-stringify";
import { isError } from "../events/errors.js";

/** jq 1.6 refuses a line with more than 128 nested objects. */
const MAX_DEPTH = 120;
/** Objects that all point at each other have factorially many paths, and each would be written out. */
const MAX_REPEATS = 1_000_000;
const NEEDS_ESCAPE = /["\\\p{Control}\p{Surrogate}]/u;

const stringify = configure({ circularValue: "[Circular]", deterministic: false, maximumDepth: MAX_DEPTH });

/** Returns the JSON of a text delta. Nearly every line is one, and it needs none of the care below. */
export function encodeDelta(delta: string): string {
  if (NEEDS_ESCAPE.test(delta)) return `{"type":"text_delta","delta":${JSON.stringify(delta)}}`;
  return `{"type":"text_delta","delta":"${delta}"}`;
}

/** Returns the JSON of any record without throwing. What JSON cannot hold is converted, or named by a marker. */
export function encode(record: object): string {
  // Cycles are found by identity, so an object must convert to the same thing each time.
  const converted = new Map<object, unknown>();
  let repeats = 0;

  const resolve = (_key: string, read: unknown): unknown => {
    try {
      const value = (read as () => unknown)();
      if (typeof value !== "object" || value === null) return fromPrimitive(value);
      if (converted.has(value)) return ++repeats > MAX_REPEATS ? "[Repeated]" : converted.get(value);
      converted.set(value, fromObject(value));
      return converted.get(value);
    } catch {
      return "[Unreadable]";
    }
  };
  return stringify((() => record) as unknown, resolve) as string;
}

function fromPrimitive(value: unknown): unknown {
  if (typeof value === "function") return "[Function]";
  return typeof value === "bigint" || typeof value === "symbol" ? String(value) : value;
}

/**
 * Converts one level, and leaves each child as a function that reads it. Otherwise the stringifier would
 * run getters and `toJSON` before `resolve` could step in, and an HTTP client's error would spill its headers.
 */
function fromObject(value: object, useToJson = true): unknown {
  if (isError(value)) return { name: () => value.name, message: () => value.message };
  if (types.isAnyArrayBuffer(value)) return Buffer.from(value).toString("base64");
  if (types.isUint8Array(value) || types.isUint8ClampedArray(value) || types.isDataView(value)) {
    return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64");
  }
  if (useToJson && "toJSON" in value && typeof value.toJSON === "function") {
    const json: unknown = value.toJSON();
    return typeof json === "object" && json !== null ? fromObject(json, false) : fromPrimitive(json);
  }
  if (Array.isArray(value)) return Array.from(value.keys(), (index) => () => value[index]);
  if (types.isMap(value) || types.isSet(value) || types.isTypedArray(value)) {
    return Array.from(value as Iterable<unknown>, (entry) => () => entry);
  }
  if (types.isBoxedPrimitive(value)) return fromPrimitive(value.valueOf());
  if (types.isRegExp(value)) return String(value);

  const keys = Object.keys(value);
  // A promise, a Response or a class with private fields has content, but shows no keys.
  const className = Object.getPrototypeOf(value)?.constructor?.name ?? "Object";
  if (keys.length === 0 && className !== "Object") return `[${className}]`;
  return Object.fromEntries(keys.map((key) => [key, () => Reflect.get(value, key)]));
}
