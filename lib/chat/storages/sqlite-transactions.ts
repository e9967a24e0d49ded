import { setTimeout as sleep } from "node:timers/promises";

/** What `sqliteStorage` uses of a `DatabaseSync` from `node:sqlite`, or a `Database` from `better-sqlite3`. */
export interface SqliteDatabase {
  readonly isTransaction?: boolean;
  readonly inTransaction?: boolean;
  exec(sql: string): unknown;
  prepare(sql: string): unknown;
}

/** What both clients' prepared statements have in common. A row is an object or an array, as the user has set. */
export interface Statement {
  all(...values: unknown[]): object[];
  run(...values: unknown[]): { changes: number | bigint };
}

/** How long a call waits for a lock or for the user's own transaction, unless the connection's `busy_timeout` is longer. */
const WAIT_MS = 5000;

/**
 * Calls `attempt` until it has found no lock in its way. SQLite's own wait for a lock blocks the event loop, so that
 * is turned off for the length of each attempt. An attempt has no `await`, so the user never sees the change.
 */
export async function whenUnlocked<T>(db: SqliteDatabase, attempt: () => T): Promise<T> {
  const startedAt = performance.now();
  for (;;) {
    const timeoutMs = busyTimeoutOf(db);
    const isLate = performance.now() - startedAt >= Math.max(timeoutMs, WAIT_MS);
    if (!isInTransaction(db)) {
      try {
        return withoutBlocking(db, timeoutMs, attempt);
      } catch (error) {
        if (!isBusy(error) || isLate) throw error;
      }
    } else if (isLate) {
      throw new Error("A chat cannot use a SQLite connection while a transaction stays open on it.");
    }
    await sleep(1 + Math.random() * 10);
  }
}

/** Runs `work` in a transaction, and rolls that back if it throws. */
export function inTransaction<T>(db: SqliteDatabase, begin: "BEGIN" | "BEGIN IMMEDIATE", work: () => T): T {
  db.exec(begin);
  try {
    const result = work();
    db.exec("COMMIT");
    return result;
  } finally {
    if (isInTransaction(db)) db.exec("ROLLBACK");
  }
}

function withoutBlocking<T>(db: SqliteDatabase, timeoutMs: number, attempt: () => T): T {
  if (timeoutMs === 0) return attempt();
  db.exec("PRAGMA busy_timeout = 0");
  try {
    return attempt();
  } finally {
    db.exec(`PRAGMA busy_timeout = ${timeoutMs}`);
  }
}

const timeoutQueries = new WeakMap<SqliteDatabase, Statement>();

function busyTimeoutOf(db: SqliteDatabase): number {
  let query = timeoutQueries.get(db);
  if (!query) {
    query = db.prepare("PRAGMA busy_timeout") as Statement;
    timeoutQueries.set(db, query);
  }
  const [timeoutMs] = query.all().flatMap(Object.values);
  return Number(timeoutMs);
}

function isInTransaction(db: SqliteDatabase): boolean | undefined {
  return db.isTransaction ?? db.inTransaction;
}

/** `node:sqlite` gives the result code as a number, whose low byte is 5 for SQLITE_BUSY. `better-sqlite3` gives its name. */
function isBusy(error: unknown): boolean {
  const { errcode = 0, code = "" } = error as { errcode?: number; code?: string };
  return errcode % 256 === 5 || code.startsWith("SQLITE_BUSY");
}
