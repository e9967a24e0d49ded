// Reads the fields of a request's body, in which anything may be anything. `field` names one in a refusal.
import { refusal } from "./refusal.js";

/** An object that has not been checked. */
export type Fields = Record<string, unknown>;

/** The most that one request may hold. */
export const LIMITS = {
  idLength: 512,
  textLength: 100_000,
  contentLength: 20 * 2 ** 20,
  parts: 100,
  decisions: 100,
  reasonLength: 2000,
  results: 100,
  resultLength: 100_000,
  /** Of a longer `after`, only this many ids from its end are used. */
  after: 100,
};

/** Returns whether a field has been left out, for which JSON has `null`. */
export function isAbsent(value: unknown): value is null | undefined {
  return value === undefined || value === null;
}

/** Returns the fields of a value that need not be an object. One that is not has none of use. */
export function fieldsOf(value: unknown): Fields {
  return Object(value);
}

/** Returns the value as an object with unknown fields, or refuses it. */
export function objectAt(value: unknown, field: string): Fields {
  if (typeof value !== "object" || value === null || Array.isArray(value))
    throw refusal("invalid_request", `${field} must be a JSON object.`);
  return value as Fields;
}

/** Returns the value as a list that is not empty, or refuses it. */
export function listAt(value: unknown, field: string, maxLength = Infinity): unknown[] {
  if (!Array.isArray(value) || value.length === 0)
    throw refusal("invalid_request", `${field} must be a list that is not empty.`);
  if (value.length > maxLength) throw refusal("too_large", `${field} can have at most ${maxLength} items.`);
  return value;
}

/** Returns the value as an id, or refuses it. */
export function idAt(value: unknown, field: string): string {
  if (typeof value !== "string" || !value)
    throw refusal("invalid_request", `${field} must be a string that is not empty.`);
  if (value.length > LIMITS.idLength)
    throw refusal("too_large", `${field} can have at most ${LIMITS.idLength} characters.`);
  return value;
}

/** Returns the value as a `data:` URL, or refuses it. Any other URL would be fetched with the server's access. */
export function dataUrlAt(value: unknown, field: string): string {
  if (typeof value !== "string" || !value.startsWith("data:") || !value.includes(","))
    throw refusal("invalid_request", `${field} must be a data: URL.`);
  return value;
}
