import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { createRunStore } from "run-output-stream";
import { storedLinesOf } from "../../dist/lines/stored-run.js";
import { asks, decide, text } from "../support/chats.js";
import { isSaved, openFaulty as open } from "../support/faulty-chats.js";
import { appends } from "../support/hard-storage.js";
import { collect, drain, rejection, textOf } from "../support/observe.js";
import { call, deferred, gate, makeTool } from "../support/script.js";

const boom = new Error("boom");

describe("a chat's Stop", () => {
  it("makes the next message wait on each instance while a tool winds down, where it would be refused", async () => {
    for (const isSame of [true, false]) {
      const [started, finished] = [deferred(), deferred()];
      const tools = [makeTool("deaf", () => started.resolve() ?? finished.promise)];
      const { chats, other, map, storage, input } = open([[call("deaf", "c1")], ["Two."]], { tools });
      await chats.send("c", text("one"));
      await started.promise;
      if (isSame)
        storage.around = (attempt, about) =>
          appends('"stop"')(about) ? finished.promise.then(attempt) : attempt();
      const stopping = [chats.cancel("c"), chats.cancel("c")];
      await (isSame ? sleep(10) : isSaved(map, '"stop"'));
      const sending = (isSame ? chats : other).send("c", text("two"));
      await sleep(20).then(() => finished.resolve("done"));
      expect([textOf(await collect(await sending)), await Promise.all(stopping)]).to.deep.equal([
        "Two.",
        [true, true],
      ]);
      expect(input()).to.deep.equal(["user one", "call deaf", "result done", "user two"]);
    }
  });

  it("resolves once the ending is saved, and a regenerate that comes meanwhile starts anew", async () => {
    const [started, finished] = [deferred(), deferred()];
    const tools = [makeTool("deaf", () => started.resolve() ?? finished.promise)];
    const { chats, map, play } = open([[call("deaf", "c1")], ["Again."]], { tools });
    await chats.send("c", text("one"));
    await started.promise;
    const stopping = chats.cancel("c").then(() => [...map.values()].join().includes('"cancelled"'));
    await isSaved(map, '"stop"');
    const again = play({ ...text("one"), replace: true });
    await sleep(20).then(() => finished.resolve("done"));
    expect([await stopping, textOf(await again)]).to.deep.equal([true, "Again."]);
  });

  it("leaves the journal alone after its ending, although the SDK goes on to prepare a request", async () => {
    const [reached, release] = [deferred(), deferred()];
    const f = makeTool("f");
    const instructions = () => (f.runs > 0 ? (reached.resolve() ?? release.promise) : "");
    const { chats, map } = open([[call("f", "c1")]], { tools: [f], instructions });
    await chats.send("c", text("one"));
    await reached.promise.then(() => chats.cancel("c"));
    const before = [...map];
    await sleep(20, release.resolve(""));
    expect([...map]).to.deep.equal(before);
  });

  it("by a client that leaves stops only its own run, and not a resume of that turn", async () => {
    const held = gate();
    const { chats } = open([[call("pay", "c1")], [held.model, "Paid."]], { tools: [asks()] });
    const first = await chats.send("c", text("one"));
    const resumed = await chats.send("c", decide(await collect(first), true));
    expect(await storedLinesOf(first).stop()).to.equal(false);
    held.open();
    expect(textOf(await collect(resumed))).to.equal("Paid.");
  });

  it("does not wait for ever on an onEnd that hangs, and the chat can still be deleted", async () => {
    const [held, release] = [gate(), deferred()];
    const options = { leaseMs: 500, toolGraceMs: 0, onEnd: () => release.promise };
    const { chats, map } = open([[held.model]], {}, options);
    const own = collect(await chats.send("c", text("one")));
    expect((await rejection(chats.cancel("c"))).code).to.equal("turn_running");
    await chats.delete("c");
    release.resolve();
    expect([(await own).at(-1).error.reason, map.size]).to.deep.equal(["cancel", 0]);
  });
});

describe("a chat whose store", () => {
  it("is closed refuses a decision, which another instance can still take", async () => {
    const [store, pay] = [createRunStore(), asks()];
    const { play, other } = open([[call("pay", "c1")], ["Paid."]], { tools: [pay] }, { store });
    const decision = decide(await play(text("one")), true);
    await store.close();
    expect(await rejection(play(decision))).to.include({ code: "store_closed", status: 503, expose: true });
    expect([textOf(await collect(await other.send("c", decision))), pay.runs]).to.deep.equal(["Paid.", 1]);
  });

  it("is closed cuts the followers of another instance's run, so that they do not hold up a shutdown", async () => {
    const [store, held] = [createRunStore(), gate()];
    const { chats, other } = open([["A", held.model]], {}, { store });
    await other.send("c", text("one"));
    const { events, error } = await drain(await chats.follow("c"), () => store.close());
    expect([textOf(events), error.message.includes("closed"), await other.cancel("c")]).to.deep.equal([
      "A",
      true,
      true,
    ]);
  });

  it("is down follows and stops through the storage", async () => {
    const held = gate();
    const store = {
      ...createRunStore(),
      follow: async () => Promise.reject(boom),
      cancel: async () => Promise.reject(boom),
    };
    const { chats, other } = open([["A", held.model]], {}, { store });
    await other.send("c", text("one"));
    const followed = collect(await chats.follow("c"));
    await held.reached;
    expect([await chats.cancel("c"), textOf(await followed)]).to.deep.equal([true, "A"]);
  });
});
