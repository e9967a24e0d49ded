// WALK_SECONDS makes each walk longer and prints its counts. WALK_SEED chooses another walk.
import { walk } from "../support/chat-walk.js";
import { hasNodeSqlite } from "../support/databases.js";

const [seed, seconds] = [process.env.WALK_SEED ?? 1, Number(process.env.WALK_SECONDS ?? 0)];

describe("a walk of two processes that are killed, frozen and cut off", () => {
  const setups = [
    [hasNodeSqlite ? "node:sqlite" : "better-sqlite3"],
    ["PostgreSQL"],
    ["Redis"],
    ["Redis", true],
  ];
  for (const [name, sharesStore] of setups) {
    const where = `${name}${sharesStore ? " with a shared run store" : ""}`;
    it(`loses no turn, pays nothing twice and leaves no call waiting, on ${where}`, async () => {
      const counts = await walk(name, { seed, seconds, sharesStore });
      if (seconds) console.log(Object.fromEntries(Object.entries(counts).sort()));
    }).timeout((seconds + 300) * 1000);
  }
});
