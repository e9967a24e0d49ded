// WALK_SECONDS makes each walk longer and prints its counts. WALK_SEED chooses another walk.
import { walk } from "../support/chat-walk.js";
import { hasNodeSqlite } from "../support/databases.js";

const seed = process.env.WALK_SEED ?? 1;
const seconds = Number(process.env.WALK_SECONDS ?? 0);
const sqlite = hasNodeSqlite ? "node:sqlite" : "better-sqlite3";

async function walkOn(name, sharesStore) {
  const where = sharesStore ? `${name} with a shared run store` : name;
  try {
    const counts = await walk(name, { seed, seconds, sharesStore });
    if (seconds) console.log(where, Object.fromEntries(Object.entries(counts).sort()));
  } catch (cause) {
    throw new Error(`The walk on ${where} has failed.`, { cause });
  }
}

describe("a walk of two processes that are killed, frozen and cut off", function () {
  this.timeout((seconds + 300) * 1000);
  const holds = "loses no turn, pays nothing twice and leaves no call waiting";

  it(`${holds}, on ${sqlite}`, () => walkOn(sqlite));

  // A walk mostly waits for its faults to end, so these go side by side.
  it(`${holds}, on PostgreSQL, on Redis, and on Redis with a shared run store`, async () => {
    const results = await Promise.allSettled([walkOn("PostgreSQL"), walkOn("Redis"), walkOn("Redis", true)]);
    const failed = results.find(({ status }) => status === "rejected");
    if (failed) throw failed.reason;
  });
});
