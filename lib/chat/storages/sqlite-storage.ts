import { HEADLESS, readHeadless } from "./damage.js";
import { sqlPage } from "./sql-page.js";
import { inTransaction, type SqliteDatabase, type Statement, whenUnlocked } from "./sqlite-transactions.js";
import type { ChatStorage } from "./storage.js";

export type { SqliteDatabase };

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
  isHeadless: `SELECT 1 FROM run_output_chat_entries
    WHERE key = ? AND NOT EXISTS (SELECT 1 FROM run_output_chats WHERE key = ?) LIMIT 1`,
  create: `INSERT INTO run_output_chats VALUES (?, ?, ?, ${NOW}) ON CONFLICT DO NOTHING`,
  extend: `UPDATE run_output_chats SET length = length + ?, appended_at = ${NOW} WHERE ${AT_VERSION}`,
  addEntry: "INSERT INTO run_output_chat_entries VALUES (?, ?, ?)",
  setTag: "REPLACE INTO run_output_chat_tags VALUES (?, ?, ?)",
  deleteHead: `DELETE FROM run_output_chats WHERE ${AT_VERSION}`,
  deleteEntries: "DELETE FROM run_output_chat_entries WHERE key = ?",
  deleteTags: "DELETE FROM run_output_chat_tags WHERE key = ?",
};
type Statements = Record<keyof typeof SQL, Statement>;

/**
 * Returns a storage that keeps chats in three tables of a SQLite database, which it makes on first use. Several
 * processes may share the file. It waits for their locks without blocking, and never joins a transaction of yours.
 */
export function sqliteStorage(db: SqliteDatabase): ChatStorage {
  if (!("isTransaction" in Object(db) || "inTransaction" in Object(db))) {
    throw new TypeError("db must be a database from node:sqlite (Node 22.16 or later) or better-sqlite3.");
  }
  let statements: Statements | undefined;

  function transact<T>(begin: "BEGIN" | "BEGIN IMMEDIATE", work: (sql: Statements) => T): Promise<T> {
    return whenUnlocked(db, () => {
      statements ??= prepare(db);
      const sql = statements;
      return inTransaction(db, begin, () => work(sql));
    });
  }

  return {
    read: (key, from, to, tags) =>
      transact("BEGIN", (sql) => {
        const head = sql.head.all(JSON.stringify(tags), key);
        if (head.length === 0) {
          return isHeadless(sql, key) ? readHeadless(to, tags, "the table run_output_chats") : undefined;
        }
        const rows = [...head, ...sql.entries.all(key, from, to)];
        return sqlPage(rows.flatMap(Object.values), from, to, tags);
      }),

    append: (key, { incarnation, length }, entries, tags) =>
      transact("BEGIN IMMEDIATE", (sql) => {
        if (length === 0 && isHeadless(sql, key)) return false;
        const { changes } =
          length === 0
            ? sql.create.run(key, incarnation, entries.length)
            : sql.extend.run(entries.length, key, incarnation, length);
        if (!changes) return false;
        for (const [index, entry] of entries.entries()) sql.addEntry.run(key, length + index, entry);
        for (const [tag, number] of tags) sql.setTag.run(key, tag, number);
        return true;
      }),

    delete: (key, { incarnation, length }) =>
      transact("BEGIN IMMEDIATE", (sql) => {
        const isAtVersion =
          incarnation === HEADLESS
            ? isHeadless(sql, key)
            : sql.deleteHead.run(key, incarnation, length).changes > 0;
        if (!isAtVersion) return false;
        sql.deleteEntries.run(key);
        sql.deleteTags.run(key);
        return true;
      }),
  };
}

function prepare(db: SqliteDatabase): Statements {
  db.exec(TABLES);
  const prepared = Object.entries(SQL).map(([name, sql]) => [name, db.prepare(sql)]);
  return Object.fromEntries(prepared) as Statements;
}

function isHeadless(sql: Statements, key: string): boolean {
  return sql.isHeadless.all(key, key).length > 0;
}
