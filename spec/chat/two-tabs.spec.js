import { expect } from "chai";
import { createChats, mapStorage } from "run-output-stream/chat";
import { storedLinesOf } from "../../dist/lines/stored-run.js";
import { asks, blocks, decide, openChats, text } from "../support/chats.js";
import { appends, intercepted } from "../support/hard-storage.js";
import { locate } from "../support/locate.js";
import { collect, rejection, textOf, typesOf } from "../support/observe.js";
import { call, deferred, gate, nextTurn } from "../support/script.js";

const CHANGED = { code: "chat_changed", status: 409 };
const answers = (count) => Array.from({ length: count }, (_, n) => [`A${n + 1}`]);

describe("a request's lastSeen", () => {
  it("takes the id of the latest turn or of its message, and refuses an earlier or an unknown one", async () => {
    const { chats, play, agent } = openChats(answers(3));
    await play({ ...text("one"), lastSeen: "from before a restart" });
    await play({ ...text("two"), lastSeen: "one" });
    const [first, second] = await chats.turns("c");
    for (const lastSeen of ["one", first.id, "unknown"])
      expect(await rejection(play({ ...text("three"), lastSeen }))).to.include(CHANGED);
    await play({ ...text("three"), lastSeen: second.id });
    expect(agent.model.requests).to.have.length(3);
  });

  it("lets a repeat of a message, a regenerate or a decision follow its run", async () => {
    const { play } = openChats([["A1"], ["A2"], [call("pay", "c1")], ["Paid."], ["A3"]], { tools: [asks()] });
    await play(text("one"));
    const message = { ...text("two"), lastSeen: "one" };
    await play(message);
    const regenerate = { ...text("two"), requestId: "r", lastSeen: "two" };
    const decision = { ...decide(await play(regenerate), true), lastSeen: "two" };
    await play(decision);
    await play(text("three"));
    for (const repeat of [message, regenerate, decision])
      expect(textOf(await play(repeat))).to.equal("Paid.");
  });

  it("refuses a decision from a page that is behind, and a message while an unseen turn is running", async () => {
    const [held, pay] = [gate(), asks()];
    const { chats, play } = openChats([[call("pay", "c1")], [held.model]], { tools: [pay] });
    const decision = decide(await play(text("one")), true);
    await chats.send("c", text("two"));
    for (const request of [decision, text("three")])
      expect(await rejection(play({ ...request, lastSeen: "one" }))).to.include(CHANGED);
    expect([await chats.cancel("c"), pay.runs]).to.deep.equal([true, 0]);
  });

  it("need not name a turn that no page is shown", async () => {
    const { chats, play } = openChats(answers(3), { inputGuardrails: blocks("BAD") });
    await play(text("one"));
    await chats.append("c", [{ role: "system", content: "Be brief." }]);
    await play({ ...text("two"), lastSeen: "one" });
    await play(text("BAD", "blocked"));
    expect(textOf(await play({ ...text("two"), replace: true }))).to.equal("A3");
  });

  it("is needed, or else after, by an edit or a regenerate that would drop later turns", async () => {
    const { play, shown } = openChats(answers(6));
    for (const content of ["one", "two"]) await play(text(content));
    for (const request of [
      { ...text("one"), replace: true },
      { ...text("other", "one"), requestId: "r" },
    ])
      expect(await rejection(play(request))).to.include(CHANGED);
    expect(await shown()).to.have.length(2);
    await play({ ...text("one"), replace: true, lastSeen: "two" });
    // That has dropped "two", and going back to it would drop the new answer.
    expect(await rejection(play({ ...text("two"), replace: true }))).to.include(CHANGED);
    await play(text("three"));
    await play({ ...text("one"), replace: true, after: [] });
    expect(await shown()).to.deep.equal([["one", "completed", "A5"]]);
  });
});

describe("a Stop at a pause", () => {
  const open = (options, pay = asks()) => ({
    ...openChats([[call("pay", "c1"), call("locate", "c2")], ["Two."]], { tools: [pay, locate()] }, options),
    pay,
  });

  it("ends it if it names the turn, so that no call is run or awaited any more", async () => {
    const { chats, play, shown, input, pay } = open();
    const [{ approvalId }] = (await play(text("one"))).at(-1).interruptions;
    expect(await chats.cancel("c", { turnId: "one" })).to.equal(true);
    for (const late of [
      { decisions: [{ approvalId, approved: true }] },
      { results: [{ callId: "c2", output: "Oslo" }] },
    ])
      expect((await rejection(play(late))).code).to.equal("not_awaited");
    const followed = await collect(await chats.follow("c"));
    expect([typesOf(followed).slice(-2), followed.at(-1).error.reason]).to.deep.equal([
      ["paused", "error"],
      "cancel",
    ]);
    expect(await shown()).to.deep.equal([["one", "stopped", "pay not_run", "locate unknown"]]);
    expect(await chats.cancel("c", { turnId: "one" })).to.equal(false);
    await play(text("two"));
    expect([pay.runs, input().join("|")]).to.satisfy(
      ([runs, told]) =>
        runs === 0 && /result This call was not run.*may have had its effect.*user two$/.test(told),
    );
  });

  it("leaves it alone without a turnId, or with another turn's", async () => {
    const { chats, play, shown } = open();
    await play(text("one"));
    for (const turnId of [undefined, null, "other"])
      expect(await chats.cancel("c", { turnId })).to.equal(false);
    expect((await shown())[0][1]).to.equal("approval_required");
  });

  it("ends a pause that the run reaches while the Stop is on its way", async () => {
    const [reached, release] = [deferred(), deferred()];
    const storage = intercepted(mapStorage(new Map()), async (attempt, about) => {
      if (appends('"pause"')(about)) {
        reached.resolve();
        await release.promise;
      }
      return attempt();
    });
    const { chats, shown } = open({ storage });
    await chats.send("c", text("one"));
    await reached.promise;
    const stopping = chats.cancel("c", { turnId: "one" });
    await nextTurn().then(release.resolve);
    expect([await stopping, (await shown())[0][1]]).to.deep.equal([true, "stopped"]);
  });

  it("ends the turn also where map has dropped its last record", async () => {
    const { chats, play, shown } = open({
      map: (record) => (record.type === "completed" ? { type: "done" } : record),
    });
    await play(text("one"));
    await chats.cancel("c", { turnId: "one" });
    expect((await shown())[0][1]).to.equal("stopped");
  });
});

describe("a Stop", () => {
  it("with the turnId null stops whatever is running", async () => {
    const held = gate();
    const { chats } = openChats([[held.model]]);
    await chats.send("c", text("one"));
    expect((await rejection(chats.cancel("c", { turnId: ["one"] }))).message).to.include(
      "turnId must be a string",
    );
    expect(await chats.cancel("c", { turnId: null })).to.equal(true);
  });

  it("in onEnd finds nothing to stop", async () => {
    const stopped = [];
    const onEnd = async ({ chatId, turnId }) => stopped.push(await chats.cancel(chatId, { turnId }));
    const { chats, play } = openChats(answers(1), {}, { onEnd });
    expect([(await play(text("one"))).at(-1).type, stopped]).to.deep.equal(["completed", [false]]);
  });
});

describe("the followers of another instance's turn", () => {
  it("share one poll, and each gets the records after its own place", async () => {
    const [first, second] = [gate(), gate()];
    const { chats, agent, storage: map } = openChats([["A", first.model, "B", second.model, "C"]]);
    const polls = [];
    const storage = intercepted(mapStorage(map), (attempt, { args }) => {
      if (args[2] > 1e9) polls.push(performance.now());
      return attempt();
    });
    const other = createChats({ agent, storage });
    const own = collect(await chats.send("c", text("one")));
    const follow = async (after) => ({ records: collect(await other.follow("c", { after })) });
    const readLate = await other.follow("c");
    const followers = await Promise.all(Array.from({ length: 100 }, () => follow(0)));
    // This one's snapshot is newer than the poll's, and `readLate`'s is older.
    for await (const { delta } of await other.follow("c")) if (delta === "A") break;
    followers.push(await follow(1), { records: collect(readLate) });
    // One that is closed twice leaves the poll to the others.
    const source = storedLinesOf(await other.follow("c")).open(0);
    for (let count = 0; count <= followers.length; count++) source.close();
    first.open();
    second.open();
    const all = await own;
    expect(await Promise.all(followers.map(({ records }) => records))).to.deep.equal([
      ...Array(100).fill(all),
      all.slice(1),
      all,
    ]);
    // One poll waits at least 10 ms between reads, however slow the machine is.
    for (const [index, time] of polls.slice(1).entries()) expect(time - polls[index]).to.be.above(8);
  });
});
