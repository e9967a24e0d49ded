/** Which journal a writer has read, and how much of it. */
export interface JournalVersion {
  /** A UUID for one life of the chat. A chat that is deleted and begun again has another. */
  incarnation: string;
  /** How many entries the journal has. */
  length: number;
}

/** A part of a journal, with the journal's state at the moment of the read. */
export interface JournalPage extends JournalVersion {
  /** The milliseconds since the last append, by the database's own clock. */
  ageMs: number;
  entries: string[];
  /** The number of each tag that was asked for, in order, or `undefined` for one that is not set. */
  tags: (number | undefined)[];
}

/**
 * Keeps a journal for each chat: a list of entries that only grows, and an index of tags. Each method must be one
 * atomic step of the database. It may answer at once or with a promise, and it throws or rejects if it fails.
 *
 * A key or a tag is ASCII of at most 64 characters. An entry is JSON text of any size, with no NUL and no lone surrogate.
 */
export interface ChatStorage {
  /**
   * Gives the entries at the positions `from` up to but not including `to`, counted from 0, and the numbers of
   * `tags`. `to` may be past the end. Gives `undefined` if there is no such journal.
   *
   * It should load no entry outside the range, since a large file is an entry of its own. A read of nothing, with
   * `to` at 0 and no tags, should give the version even of a damaged journal, so that it can be deleted.
   */
  read(
    key: string,
    from: number,
    to: number,
    tags: string[],
  ): JournalPage | undefined | PromiseLike<JournalPage | undefined>;
  /**
   * Adds one or more entries and sets `tags`, but only if the journal is still at `version`. With the length 0, it
   * creates the journal under that incarnation, but only if there is none. Gives whether it wrote.
   */
  append(
    key: string,
    version: JournalVersion,
    entries: string[],
    tags: [tag: string, number: number][],
  ): boolean | PromiseLike<boolean>;
  /** Removes the journal with its entries and tags, but only if it is still at `version`. Gives whether it did. */
  delete(key: string, version: JournalVersion): boolean | PromiseLike<boolean>;
}
