import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect } from "chai";
import { createRunStore, openRunLog, readRuns } from "run-output-stream";
import { mapStorage } from "run-output-stream/chat";
import { asks, blocks, decide, httpError, openChats, said, text } from "../support/chats.js";
import { collect, textOf, typesOf } from "../support/observe.js";
import { tempPath } from "../support/resources.js";
import {
  call,
  deferred,
  emit,
  fail,
  gate,
  makeTool,
  message,
  passes,
  ScriptModel,
} from "../support/script.js";

const again = (content) => ({ ...text(content), replace: true });
const user = (content) => ({ role: "user", content });
const system = (content) => ({ role: "system", content });
const numbered = (count) => Array.from({ length: count }, (_, n) => `m${n}`);
const REFUSAL = { ...message(""), content: [{ type: "refusal", refusal: "No." }] };

/** A provider's verdicts. Each is given a request's items as JSON, and returns a status or a script, or nothing. */
const refuses =
  (word, status = 400) =>
  (json) =>
    json.includes(word) && status;
const holds =
  (messages, status = 400) =>
  (json) =>
    json.match(/"user"/g).length > messages && status;
const inTurn =
  (...verdicts) =>
  () =>
    verdicts.shift();

/** Returns chats whose model says "ok", unless `chat.judge` decides otherwise. */
function open(config, options) {
  const model = new ScriptModel([]);
  const play = model.getStreamedResponse.bind(model);
  model.getStreamedResponse = (request) => {
    const verdict = chat.judge(JSON.stringify(request.input)) || ["ok"];
    model.scripts[model.requests.length] = Array.isArray(verdict) ? verdict : [fail(httpError(verdict))];
    return play(request);
  };
  const errors = [];
  const outcomes = [];
  const handlers = { onError: (...given) => errors.push(given), onEnd: (outcome) => outcomes.push(outcome) };
  const chat = {
    ...openChats([], { ...config, model }, { ...handlers, ...options }),
    errors,
    outcomes,
    judge() {},
  };
  /** Plays each request, and resolves with the users' messages in each try of the last. */
  chat.tries = async (...requests) => {
    let before;
    for (const request of requests) {
      before = model.requests.length;
      chat.records = await chat.play(typeof request === "string" ? text(request) : request);
    }
    const messagesOf = ({ input }) =>
      input.filter(({ role }) => role === "user").map(({ content }) => content[0].text ?? content);
    return model.requests.slice(before).map((request) => messagesOf(request).join(" "));
  };
  chat.during = (verdict, ...requests) => {
    const { judge } = chat;
    chat.judge = () => verdict;
    return chat.tries(...requests).finally(() => Object.assign(chat, { judge }));
  };
  chat.leftOut = async (page) => {
    const turns = await chat.chats.turns("c", page);
    return turns
      .filter(({ leftOut }) => leftOut)
      .map(({ message }) => message.content[0].text ?? message.content);
  };
  return chat;
}

describe("a turn whose first request fails", () => {
  it("does without reasoning, then failed messages, then other unaccepted ones, then the oldest turns", async () => {
    const chat = open();
    await chat.during([{ type: "reasoning", id: "rs_1", content: [] }, message("ok")], "a");
    await chat.tries("b", "c");
    await chat.during(400, "failed");
    await chat.during(503, "hidden");
    const before = await chat.chats.history("c");
    expect(await chat.during(400, "new")).to.deep.equal([
      ...["a b c failed hidden new", "a b c failed hidden new"],
      ...["a b c hidden new", "a b c new", "c new", "new"],
    ]);
    const inputs = chat.agent.model.requests
      .slice(-6)
      .map(({ input }) => typesOf(input).includes("reasoning"));
    expect(inputs).to.deep.equal([true, false, false, false, false, false]);
    expect([(await chat.chats.history("c")).slice(0, -1), await chat.leftOut()]).to.deep.equal([before, []]);
  });

  it("fails with its first error if every try fails, or an outage hides one", async () => {
    for (const later of [500, 503]) {
      const chat = open();
      await chat.tries("a", "b");
      chat.judge = inTurn(400, later, later);
      expect(await chat.tries("c")).to.have.length(later === 503 ? 2 : 3);
      const turnId = (await chat.chats.turns("c")).at(-1).id;
      expect(chat.errors.map(([{ status }, ids]) => [status, ids])).to.deep.equal([
        [400, { chatId: "c", turnId }],
      ]);
      expect(chat.records.map(({ error }) => error.code)).to.deep.equal(["request_rejected"]);
      expect(chat.outcomes.slice(2).map(({ error }) => error.status)).to.deep.equal([400]);
    }
  });

  it("shows one answer and calls onEnd once, with what every try spent, while the log has each try", async () => {
    const path = tempPath("runs.ndjson");
    const log = openRunLog(path);
    const chat = open({}, { log, emitModelRequests: true });
    chat.judge = refuses("bad", [REFUSAL]);
    await chat.tries("bad", "next");
    await log.close();
    expect(typesOf(chat.records)).to.deep.equal([
      "model_request",
      "text_delta",
      "model_request",
      "completed",
    ]);
    const [, outcome, ...more] = chat.outcomes;
    expect([outcome.status, outcome.spent.requests, outcome.spent.totalTokens, more]).to.deep.equal([
      "completed",
      2,
      10,
      [],
    ]);
    const rows = (await collect(readRuns(path))).filter(({ runId }) => runId === outcome.runId);
    expect([rows.map(({ status }) => status), chat.errors.length]).to.deep.equal([
      ["failed", "completed"],
      1,
    ]);
  });

  it("is not tried again once the model has begun to answer, whether or not the page was sent that", async () => {
    const hosted = {
      type: "response.output_item.added",
      item: { type: "mcp_call", id: "mcp_1", name: "pay" },
    };
    const cases = [
      [["Half"], {}],
      [["Half"], { holdText: true }],
      [[emit({ type: "model", event: hosted })], { emitToolProgress: false }],
    ];
    for (const [start, options] of cases) {
      const chat = open({}, options);
      await chat.tries("a");
      expect(await chat.during([...start, fail(httpError(500))], "b")).to.have.length(1);
    }
  });

  it("is not tried again after a tool, for a resume, or for what fails outside the request", async () => {
    const [book, pay] = [makeTool("book"), asks()];
    const chat = open(
      { tools: [book, pay] },
      { emitToolCalls: false, emitToolOutputs: false, emitToolProgress: false },
    );
    chat.judge = inTurn(undefined, [call("book", "c1")], 400, [call("pay", "c2")], 400, [
      call("unknown", "c3"),
    ]);
    expect(await chat.tries("a", "b")).to.have.length(2);
    await chat.tries("c");
    expect(await chat.tries(decide(chat.records, true))).to.have.length(1);
    expect(await chat.tries("d")).to.have.length(1);
    let filtered = 0;
    await chat.play(text("e"), { callModelInputFilter: () => ++filtered && fail(httpError(400))() });
    expect([book.runs, pay.runs, filtered]).to.deep.equal([1, 1, 1]);
  });

  it("runs the guardrails on each try, and ends on one that trips", async () => {
    let checks = 0;
    const chat = open({ inputGuardrails: blocks("b", () => ++checks === 3) });
    await chat.tries("a");
    expect(await chat.during(400, "b")).to.have.length(1);
    expect([chat.records.at(-1).error.code, said(await chat.chats.history("c"))]).to.deep.equal([
      "guardrail_tripped",
      ["user a", "assistant ok"],
    ]);
  });

  it("pauses and resumes with the history of the try that was answered", async () => {
    const chat = open({ tools: [asks()] });
    await chat.tries("a");
    await chat.during(400, "bad");
    chat.judge = (json) => (json.includes("bad") ? 400 : !json.includes("paid") && [call("pay", "c1")]);
    await chat.tries("pay");
    expect([await chat.tries(decide(chat.records, true)), textOf(chat.records)]).to.deep.equal([
      ["a pay"],
      "ok",
    ]);
  });

  it("keeps no try in memory but the one that is going", async () => {
    setFlagsFromString("--expose-gc");
    const collectGarbage = runInNewContext("gc");
    const results = [];
    const log = { write: async (result) => void results.push(new WeakRef(result)) };
    const held = gate();
    const chat = open({}, { log });
    await chat.chats.append(
      "c",
      numbered(8).flatMap((content) => [user(content), message("ok")]),
    );
    chat.judge = inTurn(400, 400, [held.model, "ok"]);
    const records = collect(await chat.chats.send("c", text("a")));
    await held.reached;
    // The model keeps each request, whose signal leads back to its run.
    chat.agent.model.requests.fill(undefined);
    chat.agent.model.scripts.fill(undefined, 0, 2);
    await new Promise(setImmediate);
    collectGarbage();
    const [, second, third] = results.map((result) => result.deref() !== undefined);
    held.open();
    expect([second, third, textOf(await records)]).to.deep.equal([false, true, "ok"]);
  });

  describe("between two tries", () => {
    /** Sends "b", whose first try fails, and holds the run before its second, since the log has not finished. */
    async function holdBetween(config, options) {
      const [reached, released] = [deferred(), deferred()];
      let writes = 0;
      const write = async (result) => {
        if (++writes !== 2) return;
        await result.completed.catch(() => {});
        setImmediate(reached.resolve);
        await released.promise;
      };
      const chat = open(config, { log: { write }, ...options });
      await chat.tries("a");
      chat.judge = inTurn(400);
      const records = collect(await chat.chats.send("c", text("b")));
      await reached.promise;
      return { chat, records, release: released.resolve };
    }

    it("is stopped by cancel, and by the store's close, with no further request", async () => {
      for (const reason of ["cancel", "shutdown"]) {
        const store = createRunStore();
        const { chat, records, release } = await holdBetween({}, { store });
        const stopping =
          reason === "cancel" ? chat.chats.cancel("c") : store.close({ signal: AbortSignal.abort() });
        setImmediate(release);
        expect(await stopping).to.equal(reason === "cancel" || undefined);
        expect((await records).at(-1).error).to.include({ code: "run_aborted", reason });
        expect([chat.outcomes[1].status, chat.agent.model.requests.length, chat.errors]).to.deep.equal([
          "cancelled",
          2,
          [],
        ]);
        expect(said(await chat.chats.history("c")).at(-1)).to.equal("user b");
      }
    });

    it("ends on its first error if the log fails, and reports both", async () => {
      const { chat, records, release } = await holdBetween();
      release(Promise.reject(new Error("The disk is full.")));
      expect((await records).at(-1).error.code).to.equal("request_rejected");
      expect(chat.errors.map(([{ message }]) => message)).to.have.members([
        "Status 400",
        "The disk is full.",
      ]);
      expect(chat.agent.model.requests).to.have.length(2);
    });

    it("ends as lost if its chat is gone from the storage", async () => {
      const { chat, records, release } = await holdBetween({ inputGuardrails: passes });
      chat.storage.clear();
      release();
      expect([(await records).at(-1).error.code, chat.agent.model.requests.length]).to.deep.equal([
        "run_lost",
        2,
      ]);
    });

    it("ends on its first error if what the next try needs cannot be read, and reports both", async () => {
      let isDown = false;
      const real = mapStorage(new Map());
      const read = (...args) =>
        isDown ? Promise.reject(new Error("The storage is down.")) : real.read(...args);
      const storage = { ...real, read };
      await open({}, { storage }).tries("a");
      const chat = open({}, { storage, maxHistoryTurns: 1 });
      await chat.during(400, ...numbered(16).map((content) => `failed ${content}`));
      const fresh = open({}, { storage, maxHistoryTurns: 1 });
      fresh.judge = () => {
        isDown = true;
        return 400;
      };
      expect([await fresh.tries("b"), fresh.records.at(-1).error.code]).to.deep.equal([
        ["failed m15 b"],
        "request_rejected",
      ]);
      expect(fresh.errors.map(([{ code, status }]) => code ?? status)).to.have.members([
        400,
        "storage_unavailable",
      ]);
    });

    it("has saved its checked message and has left nothing out, for an instance that finds it dead", async () => {
      let checks = 0;
      const held = gate();
      const execute = async () => {
        if (++checks === 3) await held.model({ signal: new AbortController().signal });
        return { tripwireTriggered: false };
      };
      const chat = open({ inputGuardrails: [{ name: "slow", execute, runInParallel: false }] });
      await chat.tries("a");
      chat.judge = inTurn(400);
      const records = collect(await chat.chats.send("c", text("b")));
      await held.reached;
      const other = open({}, { storage: new Map(chat.storage) });
      held.open();
      await records;
      expect([said(await other.chats.history("c")), await other.leftOut()]).to.deep.equal([
        ["user a", "assistant ok", "user b"],
        [],
      ]);
    });
  });
});

describe("a resume", () => {
  it("shows that the model has accepted a large result from before its pause", async () => {
    const chat = open({ tools: [makeTool("large", () => "row ".repeat(5000)), asks()] });
    await chat.during([call("large", "c1"), call("pay", "c2")], "a");
    await chat.tries(decide(chat.records, true));
    await chat.during(503, "bad");
    chat.judge = refuses("bad");
    await chat.tries("b");
    expect(await chat.leftOut()).to.deep.equal(["bad"]);
  });

  it("starts no approved tool if a Stop has come before its run", async () => {
    const store = createRunStore();
    const pay = asks();
    const real = mapStorage(new Map());
    let isApproving = false;
    const append = (...args) => {
      if (isApproving) void store.close({ signal: AbortSignal.abort() });
      return real.append(...args);
    };
    const chat = open({ tools: [pay] }, { store, storage: { ...real, append } });
    await chat.during([call("pay", "c1")], "a");
    isApproving = true;
    await chat.tries(decide(chat.records, true));
    expect([chat.records.at(-1).error.code, pay.runs]).to.deep.equal(["run_aborted", 0]);
  });
});

describe("what a chat leaves out", () => {
  it("comes back in the next turn if the provider failed by chance", async () => {
    const chat = open();
    await chat.tries("nuts", "b");
    chat.judge = inTurn(400);
    expect([await chat.tries("c"), await chat.leftOut()]).to.deep.equal([["nuts b c", "b c"], ["nuts"]]);
    expect(said(await chat.chats.history("c"))).to.include("user nuts");
    expect([await chat.tries("d"), await chat.leftOut()]).to.deep.equal([["nuts b c d"], []]);
    chat.judge = inTurn(400);
    expect(await chat.tries("e", "f")).to.deep.equal(["nuts b c d e f"]);
  });

  it("goes for good on the same evidence a second time, also across an outage, a note and a regenerate", async () => {
    const chat = open();
    chat.judge = refuses("bad");
    await chat.tries("bad", "a");
    await chat.during(503, "b");
    await chat.chats.append("c", [user("note")]);
    expect(await chat.tries("c")).to.deep.equal(["bad a b note c", "a b note c"]);
    expect(await chat.tries(again("c"))).to.deep.equal(["a b note c"]);
    const turns = await chat.chats.turns("c");
    expect(await chat.leftOut({ before: turns[1].id })).to.deep.equal(["bad"]);
    expect(said(await chat.chats.history("c"))).not.to.include("user bad");
  });

  it("is never a message that was accepted by a turn whose regenerate then failed", async () => {
    const chat = open();
    await chat.during(500, "nuts");
    await chat.tries("a");
    await chat.during(503, again("a"), again("a"));
    chat.judge = refuses("bad");
    expect((await chat.tries("bad", "b")).at(-1)).to.equal("nuts a b");
  });

  it("is found out anew after an edit, whose own message may have been the cause", async () => {
    const chat = open();
    chat.judge = (json) => json.includes("old") && json.includes("long") && 400;
    expect(await chat.tries("old", "long", again("long"), again("long"))).to.deep.equal(["long"]);
    expect(await chat.tries({ ...text("short", "long"), replace: true })).to.deep.equal(["old short"]);
  });

  it("is tried again by a regenerate of its turn, with the tools' real results", async () => {
    const [small, huge] = [makeTool("small"), makeTool("huge", () => "HUGE")];
    const chat = open({ tools: [small, huge] });
    chat.judge = inTurn([call("small", "c1")], [call("huge", "c2"), call("huge", "c3")], 400);
    await chat.tries("one");
    chat.judge = refuses("HUGE");
    expect(await chat.tries(again("one"))).to.have.length(2);
    await chat.tries("two", "three");
    expect(chat.input().join()).to.match(
      /^user one,call small,result ok,call huge,call huge(,result This tool ran, [^,]*){2},assistant ok/,
    );
    expect(await chat.leftOut()).to.deep.equal(["one"]);
    chat.judge = () => {};
    await chat.tries({ ...again("one"), lastSeen: "three" });
    expect([chat.input().slice(-2), await chat.leftOut(), small.runs, huge.runs]).to.deep.equal([
      ["result HUGE", "result HUGE"],
      ...[[], 1, 2],
    ]);
  });

  it("does not make a call that was rejected or never approved look as if it had run", async () => {
    const chat = open({ tools: [makeTool("huge", () => "HUGE"), asks("no"), asks("later")] });
    await chat.during([call("huge", "c1"), call("no", "c2"), call("later", "c3")], "one");
    await chat.tries({ decisions: decide(chat.records, false).decisions.slice(0, 1) });
    chat.judge = refuses("HUGE");
    await chat.tries("two");
    const results = chat.agent.model.requests.at(-1).input.filter(({ output }) => output);
    const notes = results.map(({ name, output }) => `${name}: ${output.text.slice(0, 21)}`);
    expect(notes).to.have.members([
      "huge: This tool ran, but it",
      "no: This call was not run",
      "later: This call was not run",
    ]);
  });

  it("is only the contrast: an innocent message that failed beside a hidden bad one comes back", async () => {
    const chat = open();
    await chat.during(500, "nuts");
    await chat.during(503, "bad");
    chat.judge = refuses("bad");
    expect(await chat.tries("a")).to.deep.equal(["nuts bad a", "bad a", "a"]);
    expect(await chat.tries("b")).to.deep.equal(["nuts bad a b", "nuts a b"]);
    expect([await chat.tries("c"), await chat.leftOut()]).to.deep.equal([["nuts a b c"], ["bad"]]);
  });

  it("is both of two causes in the end, and nothing else", async () => {
    const chat = open();
    await chat.during(503, "bad1");
    await chat.during(400, "bad2");
    chat.judge = refuses("bad");
    expect([await chat.tries("a", "b", "c", "d", "e"), await chat.leftOut()]).to.deep.equal([
      ["a b c d e"],
      ["bad1", "bad2"],
    ]);
  });

  it("is the files of an import, and not its text or its system items", async () => {
    const image = { type: "input_image", image: "data:image/png;base64,AAAA" };
    const chat = open();
    chat.judge = refuses("input_image", 500);
    await chat.chats.append("c", [
      ...[system("opening"), user([{ type: "input_text", text: "a" }, image]), message("A.")],
      ...[user([image]), message("B."), system("later"), user("c"), message("C.")],
    ]);
    await chat.tries("x", "y", "z");
    expect(chat.input().slice(0, 8)).to.deep.equal([
      ...["system opening", "user a", "assistant A.", "user [This message was removed.]", "assistant B."],
      ...["system later", "user c", "assistant C."],
    ]);
    expect(await chat.leftOut()).to.have.length(2);
  });

  it("does not count towards maxHistoryTurns", async () => {
    const chat = open({ inputGuardrails: blocks("blocked") }, { maxHistoryTurns: 2 });
    chat.judge = refuses("bad");
    expect((await chat.tries("a", "b", "c", "bad1", "bad2", "bad3", "d")).at(-1)).to.equal("b c d");
    expect(await chat.tries("blocked", "e", "f")).to.deep.equal(["d e f"]);
    expect(await chat.leftOut())
      .to.include.members(["bad2", "bad3"])
      .and.not.include("a");
  });

  it("includes a message whose guardrail threw", async () => {
    const chat = open({ inputGuardrails: [{ name: "broken", execute: fail(httpError(400)) }] });
    await chat.tries("a");
    expect(await chat.leftOut()).to.deep.equal(["a"]);
  });

  describe("after a refusal", () => {
    it("is never the oldest turns or reasoning", async () => {
      const chat = open();
      await chat.during([{ type: "reasoning", id: "rs_1", content: [] }, message("ok")], "a");
      chat.judge = inTurn(400, 400);
      await chat.tries("b");
      chat.judge = refuses("bad", [REFUSAL]);
      expect(await chat.tries("bad1")).to.deep.equal(["a b bad1"]);
      expect(await chat.tries("bad2")).to.deep.equal([
        "a b bad1 bad2",
        "a b [This message was removed.] bad2",
      ]);
    });

    it("may be a message that the history's length had hidden, and the oldest turns too", async () => {
      const chat = open();
      await chat.tries(...numbered(8));
      await chat.during(503, "bad");
      chat.judge = (json) => holds(8)(json) || refuses("bad", [REFUSAL])(json);
      for (const content of ["a", "b", "c"]) {
        await chat.tries(content);
        expect(textOf(chat.records)).to.equal("ok");
      }
      expect(JSON.stringify(await chat.chats.history("c")))
        .to.include("m7")
        .and.not.include("bad");
    });

    it("may be reasoning too, if the try without the message fails for that", async () => {
      const chat = open();
      await chat.during([{ type: "reasoning", id: "rs_1", content: [] }, message("ok")], "a");
      await chat.during(503, "bad");
      chat.judge = (json) => refuses("bad", [REFUSAL])(json) || refuses("reasoning")(json);
      expect([await chat.tries("b"), textOf(chat.records)]).to.deep.equal([["a bad b", "a b", "a b"], "ok"]);
    });

    it("may be a message that was refused only in a later try", async () => {
      const chat = open();
      await chat.tries("a");
      chat.judge = inTurn(400, [REFUSAL]);
      await chat.tries("bad");
      chat.judge = refuses("bad", [REFUSAL]);
      await chat.tries("b");
      expect([textOf(chat.records), await chat.leftOut()]).to.deep.equal(["ok", ["bad"]]);
    });

    it("may be a message whose answer the provider's filter broke off", async () => {
      const chat = open();
      const filtered = emit({ type: "model", event: { type: "finish", finishReason: "content-filter" } });
      await chat.during(["Half", filtered], "bad");
      chat.judge = refuses("bad", [REFUSAL]);
      await chat.tries("a");
      expect([textOf(chat.records), await chat.leftOut()]).to.deep.equal(["ok", ["bad"]]);
    });
  });

  describe("of a history that is too long", () => {
    it("is the oldest turns, and not the results and messages that came last", async () => {
      const chat = open({ tools: [makeTool("book", () => "CODE")] });
      await chat.tries(...numbered(12));
      chat.judge = inTurn([call("book", "c1")], 400);
      await chat.tries("book");
      chat.judge = holds(12);
      await chat.tries("next");
      expect([chat.input().slice(-4), await chat.leftOut()]).to.deep.equal([
        ["user book", "call book", "result CODE", "user next"],
        numbered(4),
      ]);
    });

    it("is less in the next turn, if the first went from far too much to nothing", async () => {
      const chat = open();
      await chat.chats.append(
        "c",
        numbered(400).flatMap((content) => [user(content), message("ok")]),
      );
      chat.judge = holds(18);
      expect((await chat.tries("a")).slice(4)).to.satisfy((last) => last.length === 2 && last[1] === "a");
      const kept = (await chat.tries("b")).at(-1).split(" ");
      expect(kept.length).to.be.within(9, 18);
      expect(await chat.tries("c")).to.deep.equal([[...kept, "c"].join(" ")]);
    });

    it("goes for good only on the fifth 500 in a row, which may be chance", async () => {
      for (const turns of [4, 5]) {
        const chat = open();
        await chat.tries("nuts", "b");
        chat.judge = refuses("nuts", 500);
        await chat.tries(...numbered(turns));
        chat.judge = () => {};
        const [given] = await chat.tries("last");
        expect(given.includes("nuts")).to.equal(turns === 4);
      }
    });

    it("is not the oldest turns where a 500 hid that their reasoning was the cause", async () => {
      const chat = open();
      await chat.during([{ type: "reasoning", id: "rs_1", content: [] }, message("ok")], "old");
      await chat.tries(...numbered(8));
      chat.judge = inTurn(400, 500);
      expect((await chat.tries("a")).at(-1)).not.to.include("old");
      chat.judge = refuses("reasoning");
      await chat.tries("b", "c");
      expect([chat.input()[0], await chat.leftOut()]).to.deep.equal(["user old", []]);
    });

    it("is not the oldest turns where a 500 hid that their result was the cause", async () => {
      const chat = open({ tools: [makeTool("huge", () => "HUGE")] });
      chat.judge = inTurn([call("huge", "c1")], 400, 400, 500);
      expect((await chat.tries("one", "a")).at(-1)).to.equal("a");
      chat.judge = refuses("HUGE");
      expect(await chat.tries("b", "c", "d")).to.deep.equal(["one a b c d"]);
    });

    it("is not the oldest turns where a 500 hid that a message was the cause", async () => {
      const chat = open();
      await chat.tries("old");
      await chat.during(400, "bad");
      chat.judge = inTurn(400, 500, 400);
      expect((await chat.tries("a")).at(-1)).to.equal("a");
      chat.judge = refuses("bad");
      expect(await chat.tries("b", "c", "d")).to.deep.equal(["old a b c d"]);
    });
  });

  describe("of a history past 64 Mi characters", () => {
    const large = (mebibytes) => "A".repeat(mebibytes * 2 ** 20);

    it("is decided without a request, and none is made that has it", async () => {
      const chat = open();
      const image = { type: "input_image", image: `data:image/png;base64,${large(1)}` };
      await chat.chats.append("c", [user([{ type: "input_text", text: "album" }, ...Array(65).fill(image)])]);
      expect([await chat.tries("a"), await chat.leftOut()]).to.deep.equal([["a"], ["album"]]);
    });

    it("is never a system item, so the turn fails with the cause", async () => {
      const chat = open();
      await chat.chats.append("c", Array(65).fill(system(large(1))));
      expect([await chat.tries("a"), chat.records.at(-1).error.code]).to.deep.equal([[], "run_failed"]);
      expect(chat.errors[0][0].message).to.include("64 Mi characters");
    });
  });
});

describe("what release 0.4 has set aside", () => {
  const sample = () =>
    new Map(Object.entries(JSON.parse(readFileSync(new URL("set-aside-2.json", import.meta.url)))));
  const REFUSED = ["photo", "bad", "lookup"];

  it("is given to the model again", async () => {
    const chat = open({}, { storage: sample() });
    expect([await chat.leftOut(), await chat.tries("next")]).to.deep.equal([
      [],
      ["photo hello bad lookup thanks pay next"],
    ]);
    expect(JSON.stringify(chat.agent.model.requests[0].input)).to.include("HUGE").and.include("input_image");
  });

  it("is the first to go if the provider still refuses it, although turns were answered since", async () => {
    const chat = open({}, { storage: sample() });
    chat.judge = refuses("bad");
    expect((await chat.tries("next")).slice(1)).to.deep.equal(["photo hello lookup thanks pay next"]);
    expect(await chat.leftOut()).to.deep.equal(REFUSED);
  });

  it("stays out of a pause that 0.4 stored, which resumes as it was", async () => {
    const chat = open({ tools: [makeTool("look"), asks()] }, { storage: sample() });
    const { approvalId } = (await chat.chats.turns("c")).at(-1).view.parts.at(-1);
    await chat.tries({ decisions: [{ approvalId, approved: true }] });
    expect([textOf(chat.records), chat.input().at(-1)]).to.deep.equal(["ok", "result paid"]);
    expect(JSON.stringify(chat.agent.model.requests[0].input)).not.to.match(/bad|HUGE|input_image/);
  });
});
