import { partMissing } from "./damage.js";
import type { JournalPage } from "./storage.js";

type Head = [incarnation: string, length: number, ageMs: number, tags: [string, number][] | null];

/** Makes a page of the rows that an SQL storage has read: the journal's head as JSON, and then its entries. */
export function sqlPage(rows: string[], from: number, to: number, tags: string[]): JournalPage | undefined {
  const [head, ...entries] = rows;
  if (head === undefined) return undefined;
  const [incarnation, length, ageMs, found] = JSON.parse(head) as Head;
  const expected = Math.min(to, length) - from;
  if (entries.length < expected) throw partMissing("the table run_output_chat_entries");
  const numbers = new Map(found);
  return { incarnation, length, ageMs, entries, tags: tags.map((tag) => numbers.get(tag)) };
}
