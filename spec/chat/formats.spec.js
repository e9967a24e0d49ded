import { readFileSync } from "node:fs";
import { expect } from "chai";
import Keyv from "keyv";
import { mapStorage } from "run-output-stream/chat";
import { asks, openChats, said, text } from "../support/chats.js";
import { intercepted, slowStorage } from "../support/hard-storage.js";
import { locate } from "../support/locate.js";
import { collect, rejection, textOf } from "../support/observe.js";
import { fail, makeTool } from "../support/script.js";

const boom = new Error("boom");
const sample = (name) =>
  new Map(Object.entries(JSON.parse(readFileSync(new URL(`${name}.json`, import.meta.url), "utf8"))));
const open = (options, scripts = [["Refunded."]]) =>
  openChats(scripts, { tools: [makeTool("look_up_order"), asks("refund", () => "refunded")] }, options);

const SHOWN = [
  ["Where is it?", "completed", "look_up_order ok", "Shipped."],
  ["Tell me more.", "failed", "It left"],
  ["Refund it.", "approval_required", "refund awaiting_approval"],
];
const HISTORY = [
  ...["user Where is it?", "call look_up_order", "result ok", "assistant Shipped."],
  ...["user Tell me more.", "assistant It left", "user Refund it.", "call refund", "result refunded"],
];

async function expectWhole({ chats, play, input, shown }) {
  expect(await shown()).to.deep.equal(SHOWN);
  const [{ approvalId }] = (await chats.turns("c")).at(-1).view.parts;
  expect(textOf(await play({ decisions: [{ approvalId, approved: true }] }))).to.equal("Refunded.");
  expect([input(), said(await chats.history("c"))]).to.deep.equal([
    HISTORY,
    [...HISTORY, "assistant Refunded."],
  ]);
}

async function inKeyv(values) {
  const keyv = new Keyv();
  for (const [key, value] of values) await keyv.set(key, value);
  return keyv;
}

describe("the stored samples", () => {
  for (const name of ["format-1", "format-2", "format-3"])
    it(`of ${name} open whole in a Map, and go on from their pause`, () =>
      expectWhole(open({ storage: sample(name) })));

  it("of format 2 have a file, a branch and a message that was set aside, which comes back", async () => {
    const { chats } = open({ storage: sample("format-2") });
    const turns = await chats.turns("files");
    expect(turns.map(({ message, view }) => [message?.id, view.status, view.parts[0]?.text])).to.deep.equal([
      [undefined, "completed", "Welcome."],
      ["photo", "completed", "Again."],
      ["refused", "failed", undefined],
    ]);
    expect(turns[1].message.content[0].image).to.equal(`data:image/png;base64,${"A".repeat(17_000)}`);
    expect((await chats.history("files")).map(({ role }) => role)).to.deep.equal([
      "assistant",
      "user",
      "assistant",
      "user",
    ]);
  });

  it("of format 3 have large values, a branch, a stopped pause and a message that is left out", async () => {
    const { chats } = open({ storage: sample("format-3") });
    const turns = await chats.turns("files");
    expect(turns.map(({ message, view, leftOut }) => [message?.id, view.status, leftOut])).to.deep.equal([
      [undefined, "completed", undefined],
      ["photo", "completed", undefined],
      ["stopped", "stopped", undefined],
      ["refused", "failed", true],
      ["two", "completed", undefined],
      ["three", "completed", undefined],
    ]);
    expect([turns[1].message.content[0].image, turns[1].view.parts[0].output]).to.deep.equal([
      `data:image/png;base64,${"A".repeat(17_000)}`,
      [0, 1].map((id) => ({ id, text: `row ${id} `.repeat(1500) })),
    ]);
    expect(await chats.turns("files", { all: true })).to.have.length(7);
    expect(JSON.stringify(await chats.history("files")))
      .to.include("Refund it.")
      .and.not.include("Refused.");
  });

  // Release 0.4 wrote these: an edit came with a page's result, which shifted the references of the new turn.
  describe("of format 2 with shifted references", () => {
    const long = (word) => `${word} `.repeat(60).trim();
    const brief = (value) => JSON.parse(JSON.stringify(value).replaceAll(/(\w+)( \1){59}/g, "$1"));
    const openShifted = () =>
      openChats(
        [["Done."]],
        { tools: [locate(), asks("refund", () => long("refunded"))] },
        { storage: sample("format-2-shifted") },
      );
    const shown = async (chats, chatId) =>
      (await chats.turns(chatId, { all: true }))
        .slice(1)
        .map(({ message, view }) =>
          brief([message.content, ...view.parts.map((part) => part.text ?? part.output)]),
        );

    it("read right again, and so does a later turn on the same base", async () => {
      const { chats } = openShifted();
      expect(await shown(chats, "answered")).to.deep.equal([
        ["question", "answer"],
        ["question", "again"],
      ]);
      expect(brief(said(await chats.history("answered")))).to.deep.equal([
        "user question",
        "assistant again",
      ]);
    });

    it("read right where a later message has left their pause", async () => {
      expect(await shown(openShifted().chats, "left")).to.deep.equal([
        ["question", "answer", null],
        ["next", "Next."],
      ]);
    });

    it("go on from their pause", async () => {
      const { chats, input } = openShifted();
      const { approvalId } = (await chats.turns("paused"))[0].view.parts[1];
      await collect(await chats.send("paused", { decisions: [{ approvalId, approved: true }] }));
      expect([brief(input()), await shown(chats, "paused")]).to.deep.equal([
        ["user question", "assistant answer", "call refund", "result refunded"],
        [["question", "answer", "refunded", "Done."]],
      ]);
    });
  });

  // These were written by release 0.3.0, which has this view and this history of each.
  const endings = sample("format-1-endings");
  for (const [chatId, { turns, history }] of Object.entries(JSON.parse(endings.get("expected")))) {
    it(`of format 1 open whole where the latest turn ${chatId}`, async () => {
      const { chats } = open({ storage: new Map(endings) });
      expect(JSON.parse(JSON.stringify(await chats.turns(chatId)))).to.deep.equal(turns);
      expect(await chats.history(chatId)).to.deep.equal(history);
    });
  }
});

describe("migrateFrom", () => {
  it("moves a chat once when several instances do it at the same moment", async () => {
    const [map, migrateFrom] = [new Map(), await inKeyv(sample("format-1"))];
    const all = [1, 2, 3, 4, 5, 6].map((seed) => open({ storage: slowStorage(map, seed), migrateFrom }));
    expect(await Promise.all(all.map(({ shown }) => shown()))).to.deep.equal(Array(6).fill(SHOWN));
    expect(migrateFrom.store.size).to.equal(0);
    await expectWhole(all[0]);
  });

  it("finds a chat that another instance moves while it looks", async () => {
    const [storage, old] = [mapStorage(new Map()), sample("format-1")];
    const mover = open({ storage, migrateFrom: old });
    const migrateFrom = { get: (key) => mover.shown().then(() => old.get(key)), delete() {} };
    await expectWhole(open({ storage, migrateFrom }));
  });

  it("loses nothing when it dies at whichever step", async () => {
    for (let [dying, steps] = [1, 1]; dying <= steps; dying++) {
      const [map, old] = [new Map(), sample("format-1")];
      const step = (attempt) => (++steps >= dying ? fail(boom)() : attempt());
      const migrateFrom = {
        get: (key) => step(() => old.get(key)),
        delete: (key) => step(() => old.delete(key)),
      };
      steps = 0;
      await open({ storage: intercepted(mapStorage(map), step), migrateFrom })
        .shown()
        .catch(() => steps++);
      const next = open({ storage: map, migrateFrom: old });
      await expectWhole(next);
      await next.chats.delete("c");
      expect([map.size, old.size]).to.deep.equal([0, 0]);
    }
  });

  it("does not take a read that a Keyv with its default settings has failed for a chat that does not exist", async () => {
    const migrateFrom = await inKeyv(sample("format-1"));
    const setup = open({ migrateFrom });
    // One kind of adapter rejects, and another reports the error and gives nothing.
    for (const get of [fail(boom), () => void migrateFrom.emit("error", boom)]) {
      migrateFrom.store.get = get;
      expect(await rejection(setup.play(text("hi")))).to.include({ status: 503, cause: boom });
    }
    delete migrateFrom.store.get;
    await expectWhole(setup);
  });

  it("does not bring back a chat that is deleted while it moves", async () => {
    const [map, migrateFrom] = [new Map(), sample("format-1")];
    const other = open({ storage: map, migrateFrom });
    const get = async (key) => {
      const value = migrateFrom.get(key);
      if (value && key.endsWith(":3")) await other.chats.delete("c");
      return value;
    };
    const { shown } = open({ storage: mapStorage(map), migrateFrom: { get, delete() {} } });
    expect([await shown(), map.size, migrateFrom.size]).to.deep.equal([[], 0, 0]);
  });

  it("names an old storage that keeps a deleted chat or has another format, and opens what is left of a chat", async () => {
    const old = sample("format-1");
    const [head, latest] = old.keys();
    const { chats } = open({ migrateFrom: { get: (key) => old.get(key), delete: () => false } });
    expect((await rejection(chats.delete("c"))).message).to.include("could not be deleted");
    old.delete(latest);
    expect(await chats.turns("c")).to.have.length(2);
    old.set(head, '{"format":1,"run":1,"turns":[]}');
    expect(await open({ migrateFrom: old }).shown()).to.deep.equal([]);
    old.set(head, '{"format":7}');
    expect((await rejection(open({ migrateFrom: old }).shown())).message).to.include("format 7");
  });
});
