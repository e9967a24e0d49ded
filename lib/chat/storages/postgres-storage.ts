import { sqlPage } from "./sql-page.js";
import type { ChatStorage } from "./storage.js";

/** What {@link postgresStorage} uses of a `Pool` from `pg`. */
export interface PostgresPool {
  /** Only a pool has this. On a single client, a chat's writes could become part of a transaction of yours. */
  readonly totalCount: number;
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

/** The columns of each table. The foreign keys see to it that no entry outlives its chat's row. */
const TABLES = {
  run_output_chats: `key text COLLATE "C" PRIMARY KEY,
    incarnation text NOT NULL, length integer NOT NULL, appended_at timestamptz NOT NULL`,
  run_output_chat_entries: `key text COLLATE "C" REFERENCES run_output_chats ON DELETE CASCADE,
    position integer, entry text NOT NULL, PRIMARY KEY (key, position)`,
  run_output_chat_tags: `key text COLLATE "C" REFERENCES run_output_chats ON DELETE CASCADE,
    tag text COLLATE "C", number bigint NOT NULL, PRIMARY KEY (key, tag)`,
};

/**
 * Makes a table, and takes back what the database's default privileges have granted on it. On Supabase those would
 * let any visitor read it. A table that exists keeps its grants.
 */
const createClosedTable = (name: string, columns: string) => `
DO $$
DECLARE other text;
BEGIN
  CREATE TABLE ${name} (${columns});
  FOR other IN
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl) WHERE oid = '${name}'::regclass AND grantee <> relowner
  LOOP
    EXECUTE 'REVOKE ALL ON ${name} FROM ' || other;
  END LOOP;
EXCEPTION WHEN duplicate_table THEN NULL;
END $$`;

// Two sessions that make a table at the same moment fail, so they take turns. The lock's number is arbitrary.
const CREATE_TABLES = [
  "SELECT pg_advisory_xact_lock(7275866352946021)",
  ...Object.entries(TABLES).map(([name, columns]) => createClosedTable(name, columns)),
].join(";");

/** Takes the key, `from`, `to` and the tags. Gives the rows that `sqlPage` reads. */
const READ = `SELECT -1 AS position, json_build_array(incarnation, length,
 round(extract(epoch FROM clock_timestamp() - appended_at) * 1000),
 (SELECT json_agg(json_build_array(tag, number)) FROM run_output_chat_tags WHERE key = $1 AND tag = ANY($4))
)::text AS entry FROM run_output_chats WHERE key = $1
UNION ALL
SELECT position, entry FROM run_output_chat_entries WHERE key = $1 AND position >= $2 AND position < $3
ORDER BY 1`;

const AT_VERSION = "key = $1 AND incarnation = $2 AND length = $3";

/** `chr(30)`, which JSON text never has. Entries that are joined by it need no escapes, as those in an array would. */
const SEPARATOR = "\x1e";

/**
 * Takes the key, the incarnation, the length, the number of entries, the joined entries, and the tags as JSON.
 * Entries and tags are selected from `head`, so they are written only if `writeHead` wrote its row.
 */
const appendAfter = (writeHead: string) => `WITH head AS (${writeHead} RETURNING key),
entries AS (INSERT INTO run_output_chat_entries SELECT key, $3::integer + n - 1, entry
 FROM head, unnest(string_to_array($5, chr(30))) WITH ORDINALITY AS given(entry, n)),
tags AS (INSERT INTO run_output_chat_tags SELECT head.key, tag, n::bigint
 FROM head, json_each_text($6) AS given(tag, n) ON CONFLICT (key, tag) DO UPDATE SET number = excluded.number)
SELECT FROM head`;
const CREATE = appendAfter(
  "INSERT INTO run_output_chats VALUES ($1, $2, $4, clock_timestamp()) ON CONFLICT DO NOTHING",
);
const EXTEND = appendAfter(
  `UPDATE run_output_chats SET length = length + $4, appended_at = clock_timestamp() WHERE ${AT_VERSION}`,
);
const DELETE = `DELETE FROM run_output_chats WHERE ${AT_VERSION} RETURNING key`;

const UNDEFINED_TABLE = "42P01";
/** Where the default isolation is above READ COMMITTED, the loser of a race fails with this, and has written nothing. */
const SERIALIZATION_FAILURE = "40001";
const MOST_TRIES = 20;

/**
 * Returns a storage that keeps chats in three tables of a PostgreSQL database. If they are missing it makes them,
 * closed to other roles. Each call is one statement, and holds no connection or lock beyond it.
 */
export function postgresStorage(pool: PostgresPool): ChatStorage {
  if (typeof pool?.totalCount !== "number") {
    throw new TypeError("pool must be a Pool from pg. A single Client is not enough.");
  }

  async function query(text: string, values: unknown[]): Promise<unknown[]> {
    for (let tries = 1; ; tries++) {
      try {
        const { rows } = await pool.query(text, values);
        return rows;
      } catch (error) {
        const { code } = error as { code?: string };
        const lacksTable = code === UNDEFINED_TABLE && tries === 1;
        const hasLostRace = code === SERIALIZATION_FAILURE && tries < MOST_TRIES;
        if (!lacksTable && !hasLostRace) throw error;
        if (lacksTable) await pool.query(CREATE_TABLES);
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
      const written = await query(length === 0 ? CREATE : EXTEND, [key, incarnation, length, ...added]);
      return written.length > 0;
    },
    async delete(key, { incarnation, length }) {
      const deleted = await query(DELETE, [key, incarnation, length]);
      return deleted.length > 0;
    },
  };
}
