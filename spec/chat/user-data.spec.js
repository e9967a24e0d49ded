import { expect } from "chai";
import { createChats, mapStorage } from "run-output-stream/chat";
import { blocks, openChats, said, text } from "../support/chats.js";
import { intercepted } from "../support/hard-storage.js";
import { collect, rejection } from "../support/observe.js";
import { fail, gate } from "../support/script.js";

const answers = (count) => Array.from({ length: count }, (_, n) => [`A${n + 1}`]);
const full = new Error("OOM command not allowed");

describe("a chat's turns with all", () => {
  it("are every turn that is stored, also those that were dropped or blocked, and can be paged", async () => {
    const { chats, play } = openChats(answers(3), { inputGuardrails: blocks("BAD") });
    for (const content of ["one", "two"]) await play(text(content));
    await play({ ...text("edited", "one"), replace: true, lastSeen: "two" });
    await play(text("BAD"));
    const all = await chats.turns("c", { all: true, limit: null, before: null });
    expect(all.map(({ message, view }) => [message.content, view.parts[0]?.text])).to.deep.equal([
      ["one", "A1"],
      ["two", "A2"],
      ["edited", "A3"],
      ["BAD", undefined],
    ]);
    expect([
      await chats.turns("c", { all: true, limit: 2, before: all[3].id }),
      await chats.turns("c", { all: true, limit: 1 }),
      await chats.turns("c", { all: true, before: all[0].id }),
      await chats.turns("other", { all: true }),
    ]).to.deep.equal([all.slice(1, 3), all.slice(3), [], []]);
  });
});

describe("a chat's delete", () => {
  it("removes a chat that has lost any one of its entries, or has an altered one", async () => {
    const { play, storage, agent } = openChats(answers(2));
    for (const content of ["one", "two"]) await play(text(content));
    for (const key of [...storage.keys()].filter((each) => /[0-9a-f]\/\d+$/.test(each))) {
      for (const damage of [(map) => map.delete(key), (map) => map.set(key, "{")]) {
        const map = new Map(storage);
        damage(map);
        await createChats({ agent, storage: map }).delete("c");
        expect(map.size, key).to.equal(0);
      }
    }
  });

  for (const owner of ["this", "another"]) {
    it(`removes a chat that ${owner} instance is running from a storage that refuses writes, and its run ends`, async () => {
      const [held, map] = [gate(), new Map()];
      const storage = intercepted(mapStorage(map));
      const { chats, agent } = openChats([[held.model]], {}, { storage, leaseMs: 600_000 });
      const records = collect(await chats.send("c", text("one")));
      await held.reached;
      storage.around = (attempt, { method }) => (method === "append" ? fail(full)() : attempt());
      await (owner === "this" ? chats : createChats({ agent, storage })).delete("c");
      expect([(await records).at(-1).type, map.size]).to.deep.equal(["error", 0]);
      await chats.delete("absent");
    });
  }

  it("rejects if the storage cannot delete", async () => {
    const storage = intercepted(mapStorage(new Map()));
    const { chats, play } = openChats(answers(1), {}, { storage });
    await play(text("one"));
    storage.around = (attempt, { method }) => (method === "delete" ? fail(full)() : attempt());
    expect(await rejection(chats.delete("c"))).to.include({ code: "storage_unavailable", cause: full });
  });
});

describe("the turns that an instance keeps in memory", () => {
  /** Chats with `read(job)`, which gives the text that a job reads. */
  function open(scripts) {
    const map = new Map();
    let texts = [];
    const storage = intercepted(mapStorage(map), (attempt) => {
      const answer = attempt();
      texts.push(...(answer?.entries ?? []));
      return answer;
    });
    const setup = openChats(scripts, {}, { storage });
    async function read(job) {
      texts = [];
      await job();
      return texts.join();
    }
    const other = createChats({ agent: setup.agent, storage: map });
    return {
      ...setup,
      map,
      read,
      playOther: async (request) => collect(await other.send("c", request)),
      other,
    };
  }

  it("are not read again, and those that another instance has added are", async () => {
    const { play, playOther, read, input } = open(answers(7));
    for (const content of ["m1", "m2", "m3"]) await play(text(content));
    for (const content of ["m4", "m5"]) await playOther(text(content));
    const readBySend = await read(() => play(text("m6")));
    expect([...new Set(readBySend.match(/"m\d"/g))].sort()).to.deep.equal(['"m2"', '"m3"', '"m4"', '"m5"']);
    expect(input()).to.have.length(11);
  });

  it("are dropped once another instance has deleted the chat, or the database has gone back in time", async () => {
    const { chats, play, playOther, other, map } = open(answers(10));
    for (const content of ["a", "b"]) await play(text(content));
    const backup = new Map(map);
    for (const content of ["c", "d", "e"]) await play(text(content));
    map.clear();
    for (const [key, value] of backup) map.set(key, value);
    for (const content of ["x", "y", "z"]) await playOther(text(content));
    const messages = async () => said(await chats.history("c")).filter((item) => item.startsWith("user"));
    expect(await messages()).to.deep.equal(["user a", "user b", "user x", "user y", "user z"]);
    await other.delete("c");
    for (const content of ["p", "q"]) await playOther(text(content));
    expect(await messages()).to.deep.equal(["user p", "user q"]);
  });

  it("are dropped by a delete, so that the next call asks for none of them", async () => {
    const { chats, play, storage } = open(answers(3));
    for (const content of ["a", "b", "c"]) await play(text(content));
    await chats.delete("c");
    const asked = [];
    storage.around = (attempt, { args }) => asked.push(args[3]) && attempt();
    for (const chatId of ["c", "never used"]) await chats.turns(chatId);
    expect(asked[0]).to.deep.equal(asked[1]);
  });

  it("cannot be changed through what history, turns or a filter are given", async () => {
    const { chats, play } = open(answers(4));
    for (const content of ["a", "b"]) await play(text([{ type: "input_text", text: content }], content));
    const before = [await chats.history("c"), await chats.turns("c")].map((value) => JSON.stringify(value));
    const scribble = (items) => {
      for (const { content } of items) if (Array.isArray(content)) content[0].text = "changed";
    };
    scribble(await chats.history("c"));
    scribble((await chats.turns("c")).map(({ message }) => message));
    const callModelInputFilter = ({ modelData }) => scribble(modelData.input) ?? modelData;
    await play(text("c"), { callModelInputFilter });
    const after = [(await chats.history("c")).slice(0, 4), (await chats.turns("c")).slice(0, 2)];
    expect(after.map((value) => JSON.stringify(value))).to.deep.equal(before);
  });

  it("have a limit, past which the chat that was used first is read again", async () => {
    const { chats, read } = open([]);
    const turns = (count) =>
      Array.from({ length: count }, (_, n) => ({ role: "user", content: `${n} `.padEnd(16_000, ". ") }));
    const sizes = { huge: 1100, first: 750, second: 750, third: 750 };
    for (const [chatId, count] of Object.entries(sizes)) {
      await chats.append(chatId, turns(count));
      await chats.history(chatId);
    }
    const isReadAgain = async (chatId) => (await read(() => chats.history(chatId))).length > 1e6;
    const found = [];
    for (const chatId of ["third", "second", "first", "huge", "huge"]) found.push(await isReadAgain(chatId));
    expect(found).to.deep.equal([false, false, true, true, true]);
  });
});
