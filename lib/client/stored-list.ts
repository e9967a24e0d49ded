/** The part of `sessionStorage` that the client uses. */
export interface PageStorage {
  getItem(key: string): string | null;
  setItem(key: string, value: string): void;
}

/** Returns the list that is stored under a key. */
export function readList<T>(storage: PageStorage | undefined, key: string): T[] {
  return JSON.parse(storage?.getItem(key) ?? "[]");
}

/** Stores a list. A storage that is full must not keep a request from being sent, so that failure is ignored. */
export function writeList(storage: PageStorage | undefined, key: string, list: unknown[]): void {
  try {
    storage?.setItem(key, JSON.stringify(list));
  } catch {
    // Only a reload loses by it.
  }
}
