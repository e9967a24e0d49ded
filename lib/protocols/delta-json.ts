import { quote } from "../records/encode-record.js";

/** Returns the function that gives the JSON of `message` with a `delta`. Nearly every message is one of these. */
export function deltaJson<TMessage extends { delta: string }>(
  message: TMessage extends unknown ? Omit<TMessage, "delta"> : never,
): (delta: string) => string {
  const start = `${JSON.stringify(message).slice(0, -1)},"delta":`;
  return (delta) => `${start}${quote(delta)}}`;
}
