import type { ChatStorage, JournalVersion } from "./storage.js";

/** A journal's own value. `tagCount` lets `delete` find the tags without a search of the whole Map. */
interface Head extends JournalVersion {
  appendedAt: number;
  tagCount: number;
}

/** Returns a storage that keeps its journals in a `Map`, as strings. `createChats` does this for a `Map` by itself. */
export function mapStorage(map: Map<string, string>): ChatStorage {
  const nameOf = (key: string, part: string | number) => `run-output-stream:${key}/${part}`;
  const headOf = (key: string): Head | undefined =>
    JSON.parse(map.get(nameOf(key, "head")) ?? "null") ?? undefined;
  const isAt = (head: Head | undefined, { incarnation, length }: JournalVersion) =>
    head ? head.incarnation === incarnation && head.length === length : length === 0;

  return {
    read(key, from, to, tags) {
      const head = headOf(key);
      if (!head) return undefined;
      const { incarnation, length, appendedAt } = head;
      const entries: string[] = [];
      for (let at = from; at < Math.min(to, length); at++) entries.push(map.get(nameOf(key, at)) as string);
      const numbers = tags.map((tag) => map.get(nameOf(key, `tag/${tag}`)));
      return {
        incarnation,
        length,
        ageMs: Date.now() - appendedAt,
        entries,
        tags: numbers.map((number) => (number === undefined ? undefined : Number(number))),
      };
    },
    append(key, version, entries, tags) {
      const head = headOf(key);
      if (!isAt(head, version)) return false;
      let [length, tagCount] = [version.length, head?.tagCount ?? 0];
      for (const entry of entries) map.set(nameOf(key, length++), entry);
      for (const [tag, number] of tags) {
        map.set(nameOf(key, `tags/${tagCount++}`), tag);
        map.set(nameOf(key, `tag/${tag}`), `${number}`);
      }
      const { incarnation } = version;
      map.set(nameOf(key, "head"), JSON.stringify({ incarnation, length, appendedAt: Date.now(), tagCount }));
      return true;
    },
    delete(key, version) {
      const head = headOf(key);
      if (!head || !isAt(head, version)) return false;
      for (let at = 0; at < head.length; at++) map.delete(nameOf(key, at));
      for (let at = 0; at < head.tagCount; at++) {
        map.delete(nameOf(key, `tag/${map.get(nameOf(key, `tags/${at}`))}`));
        map.delete(nameOf(key, `tags/${at}`));
      }
      return map.delete(nameOf(key, "head"));
    },
  };
}
