import type { UiChunk } from "./chunks.js";

/**
 * Returns the JSON of a chunk that can hold a tool's or a model's keys. The client refuses a chunk with a key
 * `__proto__`, or with a `constructor` that has a `prototype`, so those get a `_` added.
 */
export function safeJson(chunk: UiChunk): string {
  const json = JSON.stringify(chunk);
  if (!/"(__proto__|constructor)":/.test(json)) return json;
  return JSON.stringify(chunk, (_key, value) => withSafeKeys(value));
}

function withSafeKeys(value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  const entries = Object.entries(value).map(([key, field]) => [
    isRefused(key, field) ? `${key}_` : key,
    field,
  ]);
  return Object.fromEntries(entries);
}

function isRefused(key: string, value: unknown): boolean {
  return key === "__proto__" || (key === "constructor" && Object.hasOwn(Object(value), "prototype"));
}
