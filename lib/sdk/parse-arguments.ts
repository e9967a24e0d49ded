/** The shortest integer that a double cannot hold has 16 digits. */
const LONG_DIGITS = /\d{16}/;
/** An escape, a quotation mark, or a number. */
const TOKENS = /\\.|"|-?\d[\d.eE+-]*/g;
const INTEGER = /^-?\d+$/;

/**
 * Parses the JSON of a call's arguments. An integer beyond `Number.MAX_SAFE_INTEGER` becomes a decimal string, since
 * a double would change its digits. Invalid JSON, and a value that is not text, are returned as they are.
 */
export function parseArguments(json: unknown): unknown {
  if (typeof json !== "string") return json;
  try {
    // This comes first, since quoting could make invalid JSON valid.
    const value: unknown = JSON.parse(json);
    return LONG_DIGITS.test(json) ? JSON.parse(quoteLargeIntegers(json)) : value;
  } catch {
    return json;
  }
}

/** A reviver would be simpler, but on Node 20 it is not given a number's digits. */
function quoteLargeIntegers(json: string): string {
  let isInString = false;
  return json.replace(TOKENS, (token) => {
    if (token === '"') isInString = !isInString;
    if (isInString || !INTEGER.test(token)) return token;
    return Number.isSafeInteger(Number(token)) ? token : `"${token}"`;
  });
}
