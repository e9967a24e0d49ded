// A journal takes these keys, after its prefix: "head", each entry's position, "tag/" with each tag, and "tags/" with
// a counter. The last kind lists the tags, so that `delete` finds them without a search of the whole Map.
import { HEADLESS, readHeadless } from "./damage.js";
import type { ChatStorage, JournalPage, JournalVersion } from "./storage.js";

interface Head extends JournalVersion {
  appendedAt: number;
  tagCount: number;
}

/** Returns a storage that keeps its journals in a `Map`, as strings. `createChats` does this for a `Map` by itself. */
export function mapStorage(map: Map<string, string>): ChatStorage {
  function headOf(key: string): Head | undefined {
    const text = map.get(nameOf(key, "head"));
    try {
      return text === undefined ? undefined : JSON.parse(text);
    } catch {
      // A head that cannot be read counts as lost.
      return undefined;
    }
  }

  function isHeadless(key: string): boolean {
    const hasParts = ["head", 0, 1].some((part) => map.has(nameOf(key, part)));
    return hasParts && !headOf(key);
  }

  function read(key: string, from: number, to: number, tags: string[]): JournalPage | undefined {
    const head = headOf(key);
    if (!head) return isHeadless(key) ? readHeadless(to, tags, "the Map") : undefined;
    const { incarnation, length, appendedAt } = head;
    const entries: string[] = [];
    for (let position = from; position < Math.min(to, length); position++) {
      entries.push(map.get(nameOf(key, position)) as string);
    }
    const numbers = tags.map((tag) => {
      const text = map.get(nameOf(key, `tag/${tag}`));
      return text === undefined ? undefined : Number(text);
    });
    return { incarnation, length, ageMs: Date.now() - appendedAt, entries, tags: numbers };
  }

  function append(
    key: string,
    version: JournalVersion,
    entries: string[],
    tags: [string, number][],
  ): boolean {
    const head = headOf(key);
    const mayWrite = head ? isAt(head, version) : version.length === 0 && !isHeadless(key);
    if (!mayWrite) return false;
    const tagCount = head?.tagCount ?? 0;
    for (const [index, entry] of entries.entries()) map.set(nameOf(key, version.length + index), entry);
    for (const [index, [tag, number]] of tags.entries()) {
      map.set(nameOf(key, `tags/${tagCount + index}`), tag);
      map.set(nameOf(key, `tag/${tag}`), String(number));
    }
    const next: Head = {
      incarnation: version.incarnation,
      length: version.length + entries.length,
      appendedAt: Date.now(),
      tagCount: tagCount + tags.length,
    };
    map.set(nameOf(key, "head"), JSON.stringify(next));
    return true;
  }

  function remove(key: string, version: JournalVersion): boolean {
    if (version.incarnation === HEADLESS) return removeHeadless(key);
    const head = headOf(key);
    if (!head || !isAt(head, version)) return false;
    for (let position = 0; position < head.length; position++) map.delete(nameOf(key, position));
    for (let index = 0; index < head.tagCount; index++) {
      const listed = nameOf(key, `tags/${index}`);
      map.delete(nameOf(key, `tag/${map.get(listed)}`));
      map.delete(listed);
    }
    return map.delete(nameOf(key, "head"));
  }

  function removeHeadless(key: string): boolean {
    if (!isHeadless(key)) return false;
    const prefix = nameOf(key, "");
    for (const name of map.keys()) {
      if (name.startsWith(prefix)) map.delete(name);
    }
    return true;
  }

  return { read, append, delete: remove };
}

function nameOf(key: string, part: string | number): string {
  return `run-output-stream:${key}/${part}`;
}

function isAt(head: Head, { incarnation, length }: JournalVersion): boolean {
  return head.incarnation === incarnation && head.length === length;
}
