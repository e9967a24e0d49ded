import { sqlPage } from "./sql-page.js";
import type { ChatStorage } from "./storage.js";

/** What {@link postgresStorage} uses of a `Pool` from `pg`. */
export interface PostgresPool {
  /** Only a pool has this. On a single client, a chat's writes could become part of a transaction of yours. */
  readonly totalCount: number;
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

const KEY = 'key text COLLATE "C"';
const OF_CHAT = `${KEY} REFERENCES run_output_chats ON DELETE CASCADE`;
// IF NOT EXISTS fails when two sessions make a table at the same moment, so they take turns. The lock's number is arbitrary.
const TABLES = `SELECT pg_advisory_xact_lock(7275866352946021);
CREATE TABLE IF NOT EXISTS run_output_chats (
  ${KEY} PRIMARY KEY, incarnation text NOT NULL, length integer NOT NULL, appended_at timestamptz NOT NULL);
CREATE TABLE IF NOT EXISTS run_output_chat_entries (
  ${OF_CHAT}, position integer, entry text NOT NULL, PRIMARY KEY (key, position));
CREATE TABLE IF NOT EXISTS run_output_chat_tags (
  ${OF_CHAT}, tag text COLLATE "C", number bigint NOT NULL, PRIMARY KEY (key, tag))`;

const READ = `SELECT -1 AS position, json_build_array(incarnation, length,
round(extract(epoch FROM clock_timestamp() - appended_at) * 1000),
(SELECT json_agg(json_build_array(tag, number)) FROM run_output_chat_tags WHERE key = $1 AND tag = ANY($4)))::text AS entry
FROM run_output_chats WHERE key = $1 UNION ALL
SELECT position, entry FROM run_output_chat_entries WHERE key = $1 AND position >= $2 AND position < $3 ORDER BY 1`;

const AT_VERSION = "key = $1 AND incarnation = $2 AND length = $3";
/** JSON text never has this character. Entries that are joined by it need no escapes, as those in an array would. */
const SEPARATOR = "\x1e";
/** Entries and tags are selected from `head`, so they are written only if the statement in `head` wrote its row. */
const appendAfter = (head: string) => `WITH head AS (${head} RETURNING key),
entries AS (INSERT INTO run_output_chat_entries SELECT key, $3::integer + n - 1, entry
FROM head, unnest(string_to_array($5, chr(30))) WITH ORDINALITY AS given(entry, n)),
tags AS (INSERT INTO run_output_chat_tags SELECT head.key, tag, n::bigint FROM head, json_each_text($6) AS given(tag, n)
ON CONFLICT (key, tag) DO UPDATE SET number = excluded.number) SELECT FROM head`;
const CREATE = appendAfter(
  "INSERT INTO run_output_chats VALUES ($1, $2, $4, clock_timestamp()) ON CONFLICT DO NOTHING",
);
const EXTEND = appendAfter(
  `UPDATE run_output_chats SET length = length + $4, appended_at = clock_timestamp() WHERE ${AT_VERSION}`,
);
const DELETE = `DELETE FROM run_output_chats WHERE ${AT_VERSION} RETURNING key`;

const [UNDEFINED_TABLE, SERIALIZATION_FAILURE] = ["42P01", "40001"];
const MOST_TRIES = 20;

/**
 * Returns a storage that keeps chats in three tables of a PostgreSQL database, which it makes if they are missing.
 * Each call is one statement, and holds no connection or lock beyond it.
 */
export function postgresStorage(pool: PostgresPool): ChatStorage {
  if (typeof pool?.totalCount !== "number")
    throw new TypeError("pool must be a Pool from pg. A single Client is not enough.");

  async function query(text: string, values: unknown[]): Promise<unknown[]> {
    for (let tries = 1; ; tries++) {
      try {
        return (await pool.query(text, values)).rows;
      } catch (error) {
        const { code } = error as { code?: string };
        if (code === UNDEFINED_TABLE && tries === 1) await pool.query(TABLES);
        // Where the default isolation is above READ COMMITTED, the loser of a race fails and has written nothing.
        else if (code !== SERIALIZATION_FAILURE || tries === MOST_TRIES) throw error;
      }
    }
  }

  return {
    async read(key, from, to, tags) {
      const rows = (await query(READ, [key, from, to, tags])) as { entry: string }[];
      const texts = rows.map(({ entry }) => entry);
      return sqlPage(texts, from, to, tags);
    },
    async append(key, { incarnation, length }, entries, tags) {
      const added = [entries.length, entries.join(SEPARATOR), JSON.stringify(Object.fromEntries(tags))];
      return (await query(length === 0 ? CREATE : EXTEND, [key, incarnation, length, ...added])).length > 0;
    },
    delete: async (key, { incarnation, length }) =>
      (await query(DELETE, [key, incarnation, length])).length > 0,
  };
}
