import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { createChats, mapStorage } from "run-output-stream/chat";
import { asks, decide, openChats, text } from "../support/chats.js";
import { intercepted, never } from "../support/hard-storage.js";
import { ALL, collect, rejection, textOf, until } from "../support/observe.js";
import { call, deferred, gate, makeTool } from "../support/script.js";

/** Long enough that a busy machine does not lose a lease which should hold. */
export const LEASE_MS = 1500;

/** What two instances must do that share the storage from `optionsOf()`. The first one's calls can be intercepted. */
export function behavesLikeInstances(optionsOf) {
  async function openTwo(scripts, config, options) {
    const { storage: given, ...first } = await optionsOf();
    const storage = intercepted(given instanceof Map ? mapStorage(given) : given);
    const setup = openChats(scripts, config, { ...first, ...options, storage });
    const other = createChats({
      agent: setup.agent,
      ...ALL,
      onError() {},
      ...(await optionsOf()),
      ...options,
    });
    return { ...setup, other };
  }

  it("runs an approved tool once for ten clicks on two instances, and gives each the same answer", async () => {
    const pay = asks();
    const { chats, other, play } = await openTwo([[call("pay", "c1")], ["Paid."]], { tools: [pay] });
    const decision = decide(await play(text("one")), true);
    const click = async (_, n) => collect(await [chats, other][n % 2].send("c", decision));
    const [first, ...others] = await Promise.all(Array.from({ length: 10 }, click));
    expect([textOf(first), others, pay.runs]).to.deep.equal(["Paid.", Array(9).fill(first), 1]);
  });

  it("takes one of two messages that come to two instances at once, also where both leave a pause", async () => {
    const held = gate();
    const { chats, other, agent, play } = await openTwo([[call("pay", "c1")], [held.model]], {
      tools: [asks()],
    });
    await play(text("pause"));
    const sent = await Promise.allSettled([chats.send("c", text("one")), other.send("c", text("two"))]);
    await held.reached;
    expect(sent.map(({ reason }) => reason?.code)).to.have.members([undefined, "turn_running"]);
    expect([await other.cancel("c"), agent.model.requests.length]).to.deep.equal([true, 2]);
  });

  it("shows, follows and stops a run from another instance, and a late Stop leaves the next turn alone", async () => {
    const [held, next] = [gate(), gate()];
    const { chats, other } = await openTwo([
      ["A", held.model],
      ["B", next.model, "C"],
    ]);
    const own = collect(await chats.send("c", text("one")));
    const followed = collect(await other.follow("c"));
    await until(async () => (await other.turns("c"))[0].view.parts[0]?.text === "A");
    const [{ id: turnId }] = await other.turns("c");
    expect(await other.cancel("c", { turnId })).to.equal(true);
    const second = collect(await other.send("c", text("two")));
    expect([await followed, (await own).at(-1).error.reason]).to.deep.equal([await own, "cancel"]);
    for (const each of [chats, other])
      for (const late of [turnId, "one"]) expect(await each.cancel("c", { turnId: late })).to.equal(false);
    next.open();
    expect(textOf(await second)).to.equal("BC");
  });

  it("deletes a running chat from another instance, whose owner then writes nothing into its successor", async () => {
    const held = gate();
    const { chats, other, shown } = await openTwo([["A", held.model], ["New."]]);
    const own = collect(await chats.send("c", text("one")));
    await held.reached;
    await other.delete("c");
    await collect(await other.send("c", text("two")));
    expect([(await own).at(-1).error.reason, await shown()]).to.deep.equal([
      "cancel",
      [["two", "completed", "New."]],
    ]);
  });

  it("keeps the lease through a tool that takes longer than it", async () => {
    const held = gate();
    const tools = [makeTool("slow", held.tool)];
    const { chats, other } = await openTwo(
      [[call("slow", "c1")], ["Done."]],
      { tools },
      { leaseMs: LEASE_MS },
    );
    await chats.send("c", text("one"));
    const followed = collect(await other.follow("c"));
    await sleep(1.3 * LEASE_MS);
    expect((await rejection(other.send("c", text("two")))).code).to.equal("turn_running");
    held.open();
    expect(textOf(await followed)).to.equal("Done.");
  });

  it("goes on after the lease of an owner that is cut off, whose late writes then change nothing", async () => {
    const [held, healed, late] = [gate(), deferred(), []];
    const tools = [makeTool("pay", () => "paid"), makeTool("slow", held.tool)];
    const scripts = [[call("pay", "c1")], ["Seen", call("slow", "c2")], ["Two."]];
    const { chats, other, storage, input, shown } = await openTwo(scripts, { tools }, { leaseMs: LEASE_MS });
    const own = collect(await chats.send("c", text("one")));
    await until(async () => (await other.turns("c"))[0].view.parts.length === 3);
    storage.around = (attempt) => late.push(healed.promise.then(attempt)) && never();
    const followed = collect(await other.follow("c"));
    for (const records of [await own, await followed]) expect(records.at(-1).error.code).to.equal("run_lost");
    await until(async () => (await other.turns("c"))[0].view.status === "failed");
    await collect(await other.send("c", text("two")));
    expect(input().join("|")).to.match(
      /^user one\|call pay\|result paid\|assistant Seen\|call slow\|result .*may have had its effect.*\|user two$/,
    );
    storage.around = (attempt) => attempt();
    await Promise.all([healed.resolve(), ...late]);
    expect(await shown()).to.deep.equal([
      ["one", "failed", "pay ok", "Seen", "slow unknown"],
      ["two", "completed", "Two."],
    ]);
  });
}
