// A journal that has lost a part gives an error, and never a shorter history. It can still be deleted.
import type { JournalPage } from "./storage.js";

/** The incarnation of a journal that has lost its head, which is the record of its version. No UUID looks like it. */
export const HEADLESS = "headless";

/** Returns the error for a journal that has lost a part. @param place is such as "the table x". */
export function partMissing(place: string): Error {
  return new Error(`Part of the chat is missing from ${place}.`);
}

/** Reads a journal that has entries and no head. @throws unless the read asks only for a version to delete it by. */
export function readHeadless(to: number, tags: string[], place: string): JournalPage {
  if (to > 0 || tags.length > 0) throw partMissing(place);
  return { incarnation: HEADLESS, length: 1, ageMs: 0, entries: [], tags: [] };
}
