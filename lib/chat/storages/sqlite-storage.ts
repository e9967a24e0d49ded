import { setTimeout as sleep } from "node:timers/promises";
import { sqlPage } from "./sql-page.js";
import type { ChatStorage } from "./storage.js";

/** What {@link sqliteStorage} uses of a `DatabaseSync` from `node:sqlite`, or a `Database` from `better-sqlite3`. */
export interface SqliteDatabase {
  readonly isTransaction?: boolean;
  readonly inTransaction?: boolean;
  exec(sql: string): unknown;
  prepare(sql: string): unknown;
}

interface Statement {
  all(...values: unknown[]): object[];
  run(...values: unknown[]): { changes: number | bigint };
}

const TABLES = `
CREATE TABLE IF NOT EXISTS run_output_chats (
  key TEXT PRIMARY KEY, incarnation TEXT NOT NULL, length INTEGER NOT NULL, appended_at REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS run_output_chat_entries (
  key TEXT, position INTEGER, entry TEXT NOT NULL, PRIMARY KEY (key, position));
CREATE TABLE IF NOT EXISTS run_output_chat_tags (
  key TEXT, tag TEXT, number INTEGER NOT NULL, PRIMARY KEY (key, tag)) WITHOUT ROWID`;
const NOW = "unixepoch('subsec')";
const AT_VERSION = "key = ? AND incarnation = ? AND length = ?";
const SQL = {
  head: `SELECT json_array(incarnation, length, round((${NOW} - appended_at) * 1000), json((
    SELECT json_group_array(json_array(tag, number)) FROM run_output_chat_tags
    WHERE key = chat.key AND tag IN (SELECT value FROM json_each(?))))) FROM run_output_chats chat WHERE key = ?`,
  entries: `SELECT entry FROM run_output_chat_entries WHERE key = ? AND position >= ? AND position < ? ORDER BY position`,
  create: `INSERT INTO run_output_chats VALUES (?, ?, ?, ${NOW}) ON CONFLICT DO NOTHING`,
  extend: `UPDATE run_output_chats SET length = length + ?, appended_at = ${NOW} WHERE ${AT_VERSION}`,
  addEntry: "INSERT INTO run_output_chat_entries VALUES (?, ?, ?)",
  setTag: "REPLACE INTO run_output_chat_tags VALUES (?, ?, ?)",
  deleteHead: `DELETE FROM run_output_chats WHERE ${AT_VERSION}`,
  deleteEntries: "DELETE FROM run_output_chat_entries WHERE key = ?",
  deleteTags: "DELETE FROM run_output_chat_tags WHERE key = ?",
};
type Statements = Record<keyof typeof SQL, Statement>;

/** How long a call waits for another connection's lock, or for the end of a transaction that the user has open. */
const WAIT_MS = 5000;

/**
 * Returns a storage that keeps chats in three tables of a SQLite database, which it makes on first use. Several
 * processes may share the file. It changes none of the connection's settings, and never joins a transaction of yours.
 */
export function sqliteStorage(db: SqliteDatabase): ChatStorage {
  if (!("isTransaction" in Object(db) || "inTransaction" in Object(db)))
    throw new TypeError("db must be a database from node:sqlite (Node 22.16 or later) or better-sqlite3.");
  const isInTransaction = () => db.isTransaction ?? db.inTransaction;
  let statements: Statements | undefined;

  function prepare(): Statements {
    db.exec(TABLES);
    return Object.fromEntries(
      Object.entries(SQL).map(([name, sql]) => [name, db.prepare(sql)]),
    ) as Statements;
  }

  /** Runs `work` in a transaction, with no `await` inside it, so no other use of the connection can come between. */
  async function transact<T>(begin: string, work: (statements: Statements) => T): Promise<T> {
    for (const deadline = performance.now() + WAIT_MS; ; await sleep(1 + Math.random() * 10)) {
      if (isInTransaction()) {
        if (performance.now() < deadline) continue;
        throw new Error("A chat cannot use a SQLite connection while a transaction stays open on it.");
      }
      try {
        statements ??= prepare();
        db.exec(begin);
        const result = work(statements);
        db.exec("COMMIT");
        return result;
      } catch (error) {
        if (isInTransaction()) db.exec("ROLLBACK");
        if (!isBusy(error) || performance.now() >= deadline) throw error;
      }
    }
  }

  return {
    read: (key, from, to, tags) =>
      transact("BEGIN", ({ head, entries }) => {
        const rows = [...head.all(JSON.stringify(tags), key), ...entries.all(key, from, to)];
        return sqlPage(rows.flatMap(Object.values), from, to, tags);
      }),
    append: (key, { incarnation, length }, entries, tags) =>
      transact("BEGIN IMMEDIATE", ({ create, extend, addEntry, setTag }) => {
        const { changes } =
          length === 0
            ? create.run(key, incarnation, entries.length)
            : extend.run(entries.length, key, incarnation, length);
        if (!changes) return false;
        for (const [index, entry] of entries.entries()) addEntry.run(key, length + index, entry);
        for (const [tag, number] of tags) setTag.run(key, tag, number);
        return true;
      }),
    delete: (key, { incarnation, length }) =>
      transact("BEGIN IMMEDIATE", ({ deleteHead, deleteEntries, deleteTags }) => {
        if (!deleteHead.run(key, incarnation, length).changes) return false;
        deleteEntries.run(key);
        deleteTags.run(key);
        return true;
      }),
  };
}

/** `node:sqlite` gives the result code as a number, whose low byte is 5 for SQLITE_BUSY. `better-sqlite3` gives its name. */
function isBusy(error: unknown): boolean {
  const { errcode = 0, code = "" } = error as { errcode?: number; code?: string };
  return errcode % 256 === 5 || code.startsWith("SQLITE_BUSY");
}
