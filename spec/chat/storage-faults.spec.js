import { mock } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { createChats, mapStorage } from "run-output-stream/chat";
import { asks, decide, openChats, text } from "../support/chats.js";
import { isSaved, openFaulty as open } from "../support/faulty-chats.js";
import { appends, intercepted, never } from "../support/hard-storage.js";
import { collect, drain, rejection, textOf } from "../support/observe.js";
import { defer } from "../support/resources.js";
import { call, deferred, fail, gate, makeTool, nextTurn, slowGuardrail } from "../support/script.js";
import { LEASE_MS } from "./instances-suite.js";

const boom = new Error("boom");
const pass = (attempt) => attempt();

/** Blocks the event loop, as a frozen process does. */
const freeze = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** Makes the storage take the owner for dead, although the owner's own clock says otherwise. */
async function takeOver({ map, agent }) {
  const storage = intercepted(mapStorage(map), (attempt, { method }) => {
    const answer = attempt();
    return method === "read" ? { ...answer, ageMs: 1e9 } : answer;
  });
  await createChats({ agent, storage }).turns("c");
}

describe("a chat whose storage", () => {
  it("is silent rejects each call after leaseMs", async () => {
    const { chats, storage, agent } = open([], {}, { leaseMs: 50 });
    storage.around = never;
    const calls = ["turns", "follow", "cancel", "delete", "history"].map((name) => chats[name]("c"));
    for (const each of await Promise.all([...calls, chats.send("c", text("one"))].map(rejection)))
      expect(each).to.include({ status: 503, code: "storage_unavailable" });
    expect(agent.model.requests).to.deep.equal([]);
  });

  it("has not saved a step makes no further model request until it has", async () => {
    const [saved, reached] = [deferred(), deferred()];
    const { play, storage, agent } = open([[call("pay", "c1")], ["Done."]], {
      tools: [makeTool("pay", () => "PAID")],
    });
    storage.around = (attempt, about) =>
      appends("PAID")(about) ? (reached.resolve() ?? saved.promise.then(attempt)) : attempt();
    const playing = play(text("one"));
    await reached.promise.then(() => sleep(20));
    expect(agent.model.requests).to.have.length(1);
    saved.resolve();
    expect(textOf(await playing)).to.equal("Done.");
  });

  it("is well has a call saved at once, long before the next timed write", async () => {
    const held = gate();
    const { chats, map } = open([[call("slow", "c1")]], { tools: [makeTool("slow", held.tool)] });
    await chats.send("c", text("one"));
    await held.reached.then(nextTurn).then(nextTurn);
    expect([...map.values()].join()).to.include('"function_call"');
    await chats.cancel("c");
  });

  it("has not saved an ending shows no answer as complete, and no pause", async () => {
    const [saved, reached] = [deferred(), deferred()];
    const { chats, storage, shown } = open([[call("pay", "c1")]], { tools: [asks()] });
    storage.around = (attempt, about) =>
      appends('"type":"end"')(about) ? (reached.resolve() ?? saved.promise.then(attempt)) : attempt();
    const seen = [];
    const reading = drain(await chats.send("c", text("one")), (record) => seen.push(record.type));
    await reached.promise.then(() => sleep(20));
    expect([(await shown())[0][1], seen.includes("completed")]).to.deep.equal(["running", false]);
    saved.resolve();
    expect((await reading).events.at(-1).type).to.equal("completed");
  });

  const faults = {
    "fails before it writes": () => Promise.reject(boom),
    "writes and loses its answer": (attempt) => attempt() && Promise.reject(boom),
    "writes and then says that it did not": (attempt) => attempt() && false,
  };
  for (const [how, fault] of Object.entries(faults)) {
    it(`${how}, at whichever write, loses and repeats nothing`, async () => {
      for (let [failing, writes] = [1, 1]; failing <= writes; failing++) {
        const pay = asks();
        const { play, storage, shown, input } = open([["A", call("pay", "c1")], ["B"]], { tools: [pay] });
        writes = 0;
        storage.around = (attempt, { method }) =>
          method === "append" && ++writes === failing ? fault(attempt) : attempt();
        const again = (request) =>
          play(request).catch((error) => (error.cause === boom ? play(request) : Promise.reject(error)));
        await again(decide(await again(text("one")), true));
        expect([await shown(), input(), pay.runs]).to.deep.equal([
          [["one", "completed", "A", "pay ok", "B"]],
          ["user one", "assistant A", "call pay", "result paid"],
          1,
        ]);
      }
    });
  }

  it("loses an owner's answer and the read after it writes that entry once", async () => {
    const { play, storage, shown } = open([["One."]]);
    let failures = 0;
    storage.around = (attempt, about) => {
      if (failures === 0 && appends('"type":"end"')(about))
        return ++failures && attempt() && Promise.reject(boom);
      return failures > 0 && failures++ < 3 ? Promise.reject(boom) : attempt();
    };
    expect([(await play(text("one"))).at(-1).type, await shown()]).to.deep.equal([
      "completed",
      [["one", "completed", "One."]],
    ]);
  });

  it("stays down ends the run in an error that names the cause, and starts no further tool", async () => {
    const errors = [];
    const [down, next] = [
      makeTool("down", () => void Object.assign(storage, { around: fail(boom) })),
      makeTool("next"),
    ];
    const { play, storage } = open(
      [[call("down", "c1")], [call("next", "c2")]],
      { tools: [down, next] },
      {
        leaseMs: LEASE_MS,
        onError: (error) => errors.push(error),
      },
    );
    expect([(await play(text("one"))).at(-1).error.code, next.runs]).to.deep.equal(["run_lost", 0]);
    expect(errors.map(({ cause }) => cause)).to.deep.equal([boom]);
  });

  it("cannot save the ending does not pass the answer for complete", async () => {
    const { play, storage } = open([["One."]], {}, { leaseMs: LEASE_MS });
    storage.around = (attempt, about) => (appends('"type":"end"')(about) ? never() : attempt());
    expect((await play(text("one"))).at(-1).error.code).to.equal("run_lost");
  });

  it("answers after the lease has gone does not start the approved tool", async () => {
    const pay = asks();
    const { play, storage } = open([[call("pay", "c1")], ["Paid."]], { tools: [pay] }, { leaseMs: LEASE_MS });
    const decision = decide(await play(text("one")), true);
    storage.around = (attempt, about) =>
      appends("decisions")(about) ? attempt() && freeze(LEASE_MS + 10) && true : attempt();
    expect([(await rejection(play(decision))).message.includes("leaseMs"), pay.runs]).to.deep.equal([
      true,
      0,
    ]);
  });

  it("hears nothing from a frozen owner for its lease has that owner start no tool on waking", async () => {
    const pay = makeTool("pay");
    const { play } = open(
      [[() => freeze(LEASE_MS + 10), call("pay", "c1")]],
      { tools: [pay] },
      { leaseMs: LEASE_MS },
    );
    expect([(await play(text("one"))).at(-1).error.code, pay.runs]).to.deep.equal(["run_lost", 0]);
  });

  it("has taken the owner for dead stops that owner, which then adds nothing", async () => {
    const [held, errors] = [gate(), []];
    const setup = open(
      [[held.model]],
      {},
      { leaseMs: 600_000, onError: (error) => errors.push(error.message) },
    );
    const own = collect(await setup.chats.send("c", text("one")));
    await isSaved(setup.map, '"step"');
    await takeOver(setup);
    const before = [...setup.map];
    expect([(await own).at(-1).error.code, [...setup.map]]).to.deep.equal(["run_lost", before]);
    expect(errors.join()).to.include("took it for dead");
  });

  it("has lost the chat stops its owner and its followers", async () => {
    const held = gate();
    const { chats, other, map } = open([[held.model]], {}, { leaseMs: 600_000 });
    const own = collect(await chats.send("c", text("one")));
    const followed = collect(await other.follow("c"));
    await isSaved(map, '"step"');
    map.clear();
    expect([(await own).at(-1).error.code, (await followed).at(-1).error.code, map.size]).to.deep.equal([
      "run_lost",
      "run_aborted",
      0,
    ]);
  });

  it("has a dead owner's run lets a Stop end when the lease does, and no later", async () => {
    const held = gate();
    const { chats, other, storage, map } = open([[held.model]], {}, { leaseMs: LEASE_MS });
    await chats.send("c", text("one"));
    storage.around = never;
    await sleep(50);
    expect([await other.cancel("c"), (await other.turns("c"))[0].view.error.code]).to.deep.equal([
      false,
      "run_lost",
    ]);
    expect(JSON.parse([...map.values()].find((value) => value.includes('"stop"'))).leaseMs).to.be.below(
      LEASE_MS - 40,
    );
  });

  it("fails a follower's reads for a while goes on, and for leaseMs cuts that follower", async () => {
    const [held, last] = [gate(), gate()];
    const { chats, other, storage } = open([[held.model, "A", last.model]], {}, { leaseMs: LEASE_MS });
    await other.send("c", text("one"));
    const followed = await chats.follow("c");
    let reads = 0;
    // Two failures, and twice two reads that are too stale to find the chat.
    const answers = [fail(boom), fail(boom), () => {}, () => {}, pass, () => {}, () => {}];
    storage.around = (attempt) => (answers[reads++] ?? held.open() ?? pass)(attempt);
    const { events, error } = await drain(followed, () => (storage.around = fail(boom)));
    expect([textOf(events), error.cause]).to.deep.equal(["A", boom]);
    await other.cancel("c");
  });

  it("is followed by a client that leaves is no longer read", async () => {
    const held = gate();
    const { chats, other, storage } = open([["A", held.model]]);
    await other.send("c", text("one"));
    for await (const _ of await chats.follow("c")) break;
    let reads = 0;
    storage.around = (attempt) => ++reads && attempt();
    await sleep(700);
    expect(reads).to.be.at.most(1);
    await other.cancel("c");
  });

  it("gives a stale read at whichever point loses and repeats nothing", async () => {
    for (let [stale, reads] = [1, 1]; stale <= reads; stale++) {
      for (const replica of ["behind", "empty", "of an earlier life"]) {
        const pay = asks();
        const scripts = [["x"], ["x"], ["x"], ["One."], [call("pay", "c1")], ["Paid."], ["Three."]];
        const { chats, play, storage, map, input } = open(scripts, { tools: [pay] }, { maxHistoryTurns: 2 });
        for (const content of ["a", "b", "c"]) await play(text(content));
        const earlier = new Map(map);
        await chats.delete("c");
        await play(text("one"));
        const decision = decide(await play(text("two")), true);
        const old = mapStorage({ behind: new Map(map), empty: new Map() }[replica] ?? earlier);
        await play(decision);
        reads = 0;
        storage.around = (attempt, { method, args }) =>
          method === "read" && ++reads === stale ? old.read(...args) : attempt();
        await play(decision).catch(({ code }) => expect(code).to.equal("not_awaited"));
        await play(text("three"));
        expect([pay.runs, input().join()]).to.deep.equal([
          1,
          "user one,assistant One.,user two,call pay,result paid,assistant Paid.,user three",
        ]);
        await chats.delete("c");
        expect(map.size).to.equal(0);
      }
    }
  });

  it("fails each write rejects with that cause, and is not asked again after a silence", async () => {
    const atOnce = openChats([], {}, { storage: { ...mapStorage(new Map()), append: fail(boom) } });
    expect(await rejection(atOnce.play(text("one")))).to.include({
      code: "storage_unavailable",
      cause: boom,
    });
    const { play, storage } = open([], {}, { leaseMs: 50 });
    const methods = [];
    storage.around = (attempt, { method }) =>
      methods.push(method) && method === "append" ? never() : attempt();
    await rejection(play(text("one")));
    expect(methods.at(-1)).to.equal("append");
  });

  it("hangs on a write ends the run when the lease does, without waiting for that write", async () => {
    const reached = deferred();
    const { play, storage } = open([["One."]], {}, { leaseMs: 600_000 });
    const hung = deferred();
    defer(hung.resolve);
    storage.around = (attempt, about) =>
      appends('"type":"end"')(about) ? (reached.resolve() ?? hung.promise) : attempt();
    const playing = play(text("one"));
    await reached.promise;
    const later = performance.now() + 600_000;
    mock.method(performance, "now", () => later);
    defer(() => mock.restoreAll());
    expect((await playing).at(-1).error.code).to.equal("run_lost");
  });

  it("denies an owner's write that has landed, and then gives a stale read, still has that entry once", async () => {
    const { play, storage, shown } = open([["One."]]);
    let answers;
    storage.around = (attempt, about) => {
      if (!answers && appends('"type":"end"')(about)) answers = [() => attempt() && false, () => undefined];
      return (answers?.shift() ?? attempt)();
    };
    expect([(await play(text("one"))).at(-1).type, await shown()]).to.deep.equal([
      "completed",
      [["one", "completed", "One."]],
    ]);
  });

  it("has a successor with the very entries that the owner writes does not let that owner go on", async () => {
    const held = gate();
    const scripts = [[held.model, call("f", "c1")], ["Done."]];
    const { chats, storage, map, agent } = open(scripts, { tools: [makeTool("f")] }, { leaseMs: 600_000 });
    const own = collect(await chats.send("c", text("one")));
    await isSaved(map, '"step"');
    // Each write of the owner's now finds its twin, at its place, in a chat that was begun again.
    let twins = [];
    storage.around = (attempt, { method, args }) => {
      if (method === "append") twins = args[2];
      return method === "read" && { ...attempt(), incarnation: "another", entries: twins };
    };
    held.open();
    expect([(await own).at(-1).error.code, agent.model.requests.length]).to.deep.equal(["run_lost", 1]);
  });

  it("has every result of many parallel calls before the next model request", async () => {
    const calls = Array.from({ length: 300 }, (_, n) => call("f", `c${n}`));
    const saved = [];
    const look = () => saved.push([...map.values()].join().match(/"function_call_result"/g).length);
    const { play, map } = open([calls, [look, "ok"]], { tools: [makeTool("f")] });
    await play(text("one"));
    expect(saved).to.deep.equal([300]);
  });

  it("is never given a tool's answer that an output guardrail is still reading", async () => {
    const slow = slowGuardrail();
    const config = {
      tools: [makeTool("f", () => "SECRET")],
      toolUseBehavior: "stop_on_first_tool",
      outputGuardrails: slow.list,
    };
    const { play, map } = open([[call("f", "c1")]], config);
    const playing = play(text("one"));
    await slow.reached.then(nextTurn).then(nextTurn);
    slow.decide(true);
    await playing;
    expect([...map.values()].join()).not.to.include("SECRET");
  });

  it("has the whole answer when onEnd is called, for any instance", async () => {
    const seen = [];
    const onEnd = async () =>
      seen.push(...[...map.values()].filter((value) => value.includes("output_text")));
    const { play, map } = open([["One."]], {}, { onEnd });
    await play(text("one"));
    expect(seen).to.have.length(1);
  });

  it("shows a follower a pause and its resume in one read ends that follower at the pause", async () => {
    const [held, resumed] = [gate(), deferred()];
    const { chats, other, storage } = open([[held.model, call("pay", "c1")], ["Paid."]], { tools: [asks()] });
    const going = await other.send("c", text("one"));
    const followed = await chats.follow("c");
    storage.around = (attempt) => resumed.promise.then(attempt);
    const following = collect(followed);
    held.open();
    const paused = await collect(going);
    await collect(await other.send("c", decide(paused, true))).then(resumed.resolve);
    expect(await following).to.deep.equal(paused);
  });

  it("keeps refusing a write gives up with 409", async () => {
    const { play, storage } = open([], {}, { leaseMs: 30 });
    storage.around = (attempt, { method }) => method !== "append" && attempt();
    expect(await rejection(play(text("one")))).to.include({ status: 409, code: "chat_busy" });
  });

  it("lands a first write or a delete after its timeout brings no content back, and takes none away", async () => {
    const { chats, other, play, storage, map } = open([["One."], ["Two."], ["Three."]], {}, { leaseMs: 50 });
    let late;
    storage.around = (attempt, { method }) => {
      if (method === "read") return attempt();
      late = attempt;
      return never();
    };
    await rejection(play(text("SECRET")));
    await other.delete("c");
    late();
    expect([...map.values()].join()).not.to.include("SECRET");

    await collect(await other.send("c", text("one")));
    await rejection(chats.delete("c"));
    await collect(await other.send("c", text("two")));
    late();
    expect(await other.turns("c")).to.have.length(2);
  });

  it("has an entry of a later format, or has lost a turn's place, gets an error that says so", async () => {
    const { play, map, agent } = open([["One."], ["Two."], ["Three."]]);
    for (const content of ["one", "two", "three"]) await play(text(content));
    const keyOf = (part) => [...map.keys()].find((each) => each.slice(each.indexOf("/")) === part);
    const errorOf = (changed) => rejection(createChats({ agent, storage: changed }).turns("c"));
    const lacking = new Map(map);
    lacking.delete(keyOf("/tag/latest-start"));
    expect((await errorOf(new Map(map).set(keyOf("/2"), '{"format":4}'))).message).to.include("format 4");
    expect((await errorOf(lacking)).message).to.include("has lost some of its turns");
  });

  it("gains an appended turn between two reads of a request has the message follow that turn", async () => {
    const { play, storage, other, input } = open([["One."], ["Two."]]);
    await play(text("one"));
    let appending;
    storage.around = async (attempt, { args }) => {
      if (args[3]?.includes("appended-1"))
        appending ??= other.append("c", [{ role: "system", content: "Rule." }]);
      await appending;
      return attempt();
    };
    await play({ ...text("two"), after: ["one"] });
    expect(input()).to.deep.equal(["user one", "assistant One.", "system Rule.", "user two"]);
  });

  it("alters a value, or has a later format, gets an error that says so", async () => {
    const { chats, play, map } = open([["One."]]);
    await play(text("one"));
    const key = [...map.keys()].find((each) => each.endsWith("/0"));
    for (const [value, cause] of [
      ["{", "not JSON"],
      ['{"format":4}', "format 4"],
    ]) {
      map.set(key, value);
      expect((await rejection(chats.turns("c"))).message).to.include(cause);
    }
  });
});
