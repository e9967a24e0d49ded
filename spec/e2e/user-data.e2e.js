import { text as readText } from "node:stream/consumers";
import { expect } from "chai";
import { asks, blocks, openChats, text } from "../support/chats.js";
import { useDatabase } from "../support/databases.js";
import { setEnv } from "../support/environment.js";
import { runSample } from "../support/manual.js";
import { collect, parseLines } from "../support/observe.js";
import { defer } from "../support/resources.js";
import { call, gate, makeAgent } from "../support/script.js";

describe("the manual's recipe for a user's data", () => {
  const database = useDatabase("PostgreSQL");

  async function open(scripts, config) {
    const { client: pool, storage, rows } = await database.connect();
    await pool.query("DROP TABLE IF EXISTS user_chats");
    // The sample that lists chats makes the table.
    setEnv({ DATABASE_URL: `postgres://postgres@/postgres?host=${database.server.host}&sslmode=disable` });
    const listing = await runSample("CREATE TABLE IF NOT EXISTS user_chats", makeAgent([]));
    defer(() => listing.pool.end());
    const { chats } = openChats(scripts, config, { storage });
    const { userData } = await runSample("export function userData");
    return {
      ...userData(pool, chats),
      pool,
      chats,
      stored: async () => JSON.stringify(await rows()),
      say: async (chatId, request) => collect(await chats.send(chatId, request)),
      addChat: (id, user, daysAgo = 0) =>
        pool.query("INSERT INTO user_chats VALUES ($1, $2, $1, now() - make_interval(days => $3))", [
          id,
          user,
          daysAgo,
        ]),
    };
  }

  it("hands over every turn of the user's, also the dropped and the blocked, and none of another's", async () => {
    const app = await open(Array(20).fill(["Yes."]), { inputGuardrails: blocks("rude") });
    const image = `data:image/png;base64,${"A".repeat(40_000)}`;
    const contents = ["first", "rude", "1", "2", "3", "4", [{ type: "input_image", image }], "typo"];
    await app.addChat("a", "ann", 1);
    await app.addChat("empty", "ann");
    await app.addChat("b", "bob");
    for (const [index, content] of contents.entries()) await app.say("a", text(content, `m${index}`));
    await app.say("a", { ...text("edited", "m7"), replace: true });
    await app.say("b", text("Bob's own"));

    const [first, ...rest] = parseLines(await readText(app.handOver("ann")));
    expect([first.chat.title, rest.pop().chat.title]).to.deep.equal(["a", "empty"]);
    expect(rest.map(({ turn }) => turn.message.content).reverse()).to.deep.equal([...contents, "edited"]);
    expect(rest[0].turn.view.parts[0].text).to.equal("Yes.");
  });

  it("erases a user's chats, be they running, paused, damaged or never begun, and no other's", async () => {
    const held = gate();
    const app = await open([["Hello."], ["Hello."], [call("pay", "c1")], [held.model]], { tools: [asks()] });
    for (const id of ["damaged", "paused", "running", "empty"]) await app.addChat(id, "ann");
    await app.addChat("b", "bob");
    await app.say("damaged", text("private"));
    await app.pool.query("DELETE FROM run_output_chat_entries WHERE position = 0");
    await app.say("b", text("Bob's own"));
    await app.say("paused", text("private"));
    const running = app.say("running", text("private"));
    await held.reached;

    await app.erase("ann");
    await app.erase("ann");
    expect((await running).at(-1).error.code).to.equal("run_aborted");
    expect(await app.list("ann")).to.deep.equal([]);
    expect(await app.stored())
      .to.include("Bob's own")
      .and.not.include("private");
    expect((await app.pool.query("SELECT FROM run_output_chats")).rowCount).to.equal(1);
  });

  it("expires the chats that nobody has used for so many days", async () => {
    const app = await open(Array(3).fill(["Hello."]));
    for (const [id, daysAgo] of Object.entries({ ancient: 400, stale: 91, recent: 89 })) {
      await app.addChat(id, "ann", daysAgo);
      await app.say(id, text(`said in ${id}`));
    }
    await app.expire(90);
    expect((await app.list("ann")).map(({ id }) => id)).to.deep.equal(["recent"]);
    expect(await app.stored())
      .to.include("said in recent")
      .and.not.match(/said in (ancient|stale)/);
  });
});
