import { createServer } from "node:http";
import { expect } from "chai";
import { setEnv } from "../support/environment.js";
import { runSample } from "../support/manual.js";
import { startPostgres } from "../support/postgres.js";
import { defer, listen } from "../support/resources.js";
import { makeStrictAgent } from "../support/script.js";

describe("the manual's list of a user's chats", () => {
  it("has each user's own chats with their titles, the latest first, until they are deleted", async () => {
    const server = await startPostgres();
    defer(server.stop);
    setEnv({ DATABASE_URL: `postgres://postgres@/postgres?host=${server.host}&port=5432&sslmode=disable` });
    const agent = makeStrictAgent([["One."], ["Two."], ["Three."]]);
    const { app, pool } = await runSample("CREATE TABLE IF NOT EXISTS user_chats", agent, {
      userOf: (req) => req.get("user"),
    });
    defer(() => pool.end());
    const url = await listen(createServer(app));
    const ask = (user, method, path = "", body) =>
      fetch(`${url}/chats${path}`, { method, headers: { user, "content-type": "application/json" }, body });
    const create = async () => (await (await ask("ann", "POST")).json()).id;
    const say = (user, id, content) =>
      ask(user, "POST", `/${id}`, JSON.stringify({ message: { id: `${content.length}`, content } }));
    const list = async (user) => (await ask(user, "GET")).json();

    const [first, second] = [await create(), await create()];
    for (const [id, content] of [
      [first, "My\0 order"],
      [second, "😀".repeat(70)],
      [first, "Thanks"],
    ])
      expect(await (await say("ann", id, content)).text()).to.include('"completed"');
    const titled = [
      { id: first, title: "My order" },
      { id: second, title: "😀".repeat(60) },
    ];
    expect(await list("ann")).to.deep.equal(titled);

    expect(await list("bob")).to.deep.equal([]);
    const refused = [say("bob", first, "Hi"), ask("bob", "DELETE", `/${first}`), ask("", "GET")];
    expect((await Promise.all(refused)).map(({ status }) => status)).to.deep.equal([404, 404, 401]);

    await ask("ann", "DELETE", `/${first}`);
    expect(await list("ann")).to.deep.equal(titled.slice(1));
    expect((await pool.query("SELECT FROM run_output_chats")).rowCount).to.equal(1);
  });
});
