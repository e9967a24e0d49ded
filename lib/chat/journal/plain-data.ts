/** Returns whether a value is a list, or an object that JSON writes field by field. */
export function hasFields(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && typeof Reflect.get(value, "toJSON") !== "function";
}

/** Returns a list or an object with `change` applied to each of its values. It makes a copy only if one changes. */
export function mapFields<T extends object>(value: T, change: (field: unknown, key?: string) => unknown): T {
  if (Array.isArray(value)) {
    let list: unknown[] | undefined;
    for (let index = 0; index < value.length; index++) {
      const changed = change(value[index]);
      if (changed === value[index]) continue;
      list ??= [...value];
      list[index] = changed;
    }
    return (list ?? value) as T;
  }
  let copy: T | undefined;
  for (const key in value) {
    const changed = change(value[key], key);
    if (changed === value[key]) continue;
    copy ??= { ...value };
    copy[key] = changed as T[typeof key];
  }
  return copy ?? value;
}

/** A file's base64 comes bare, in a data: URL and inside JSON text, and should be stored once for all three. */
const BASE64 = /((?<![A-Za-z0-9+/=])[A-Za-z0-9+/=]{1024}[A-Za-z0-9+/=]*)/;

/** Splits a text so that each long run of base64 is a piece of its own. Joined, the pieces are the text again. */
export function splitAtBase64(text: string): string[] {
  return text.split(BASE64).filter((piece) => piece !== "");
}
