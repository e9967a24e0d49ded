import { join } from "node:path";
import { handoff, RunContext, Runner } from "@openai/agents";
import { expect } from "chai";
import { build } from "esbuild";
import { openRunLog } from "run-output-stream";
import { createChats } from "run-output-stream/chat";
import { decide, openChats, text } from "../support/chats.js";
import { collect, rejection, sink, textOf, typesOf, until } from "../support/observe.js";
import { node } from "../support/process.js";
import { root, tempPath } from "../support/resources.js";
import {
  ask,
  call,
  deferred,
  fail,
  gate,
  makeAgent,
  makeTool,
  passes,
  subAgent,
  tripwire,
} from "../support/script.js";

const boom = new Error("boom");
const sizeOf = (storage) => [...storage].flat().join("").length;

describe("chats", () => {
  it("resume with the context of the request that decides, and store no context, a sub-agent's neither", async () => {
    const pay = makeTool("pay", (_args, { context }) => context.token, { needsApproval: true });
    const clerk = subAgent("clerk", [[call("pay", "r1")], ["Paid."]], { tools: [pay] });
    const { play, storage, input } = openChats([[ask("clerk", "c1")], [call("pay", "c2")], ["ok"]], {
      tools: [clerk, pay],
    });
    const paused = await play(text("one"), { context: { token: "FIRST" } });
    expect([...storage.values()].join()).not.to.include("FIRST");
    const circular = { token: "SECOND" };
    const again = await play(decide(paused, true), {
      context: Object.assign(circular, { circular, toJSON: () => ({}) }),
    });
    await play(decide(again, true), { context: new RunContext({ token: "THIRD" }) });
    expect([input().at(-1), pay.runs]).to.deep.equal(["result THIRD", 2]);
  });

  it("pass on the run's options, meta for the log, and the approvalId to onEnd", async () => {
    const [out, ended] = [sink(), deferred()];
    const { play } = openChats(
      [[call("f", "c1")], [call("pay", "c2")]],
      { tools: [makeTool("f"), makeTool("pay", undefined, { needsApproval: true })] },
      { log: openRunLog(out), onEnd: ({ event }) => event && ended.resolve(event) },
    );
    expect((await play(text("one"), { maxTurns: 1, meta: 7 })).at(-1).error.code).to.equal("max_turns");
    const [{ approvalId }] = (await play(text("two"))).at(-1).interruptions;
    expect([out.records()[0].meta, (await ended.promise).interruptions[0].approvalId]).to.deep.equal([
      7,
      approvalId,
    ]);
  });

  it("hold text for the guardrails of their runner", async () => {
    const { play } = openChats([["SECRET"]], {}, { runner: new Runner({ outputGuardrails: tripwire }) });
    expect(typesOf(await play(text("one")))).to.deep.equal(["error"]);
  });

  it("keep a message whose guardrail never decided from the model", async () => {
    let calls = 0;
    const execute = async () => (calls++ === 0 ? fail(boom)() : { tripwireTriggered: false });
    const { play, input, shown } = openChats([["Two."]], {
      inputGuardrails: [{ name: "flaky", execute, runInParallel: false }],
    });
    await play(text("one"));
    await play(text("two"));
    expect([input(), (await shown())[0]]).to.deep.equal([["user two"], ["one", "failed"]]);
  });

  it("keep a hosted call of a turn that broke off, and a call that a handoff's filter hid", async () => {
    const hosted = {
      type: "hosted_tool_call",
      id: "m1",
      name: "mcp_call",
      status: "completed",
      output: "sent",
      providerData: { name: "mail" },
    };
    const inputFilter = (data) => ({ ...data, preHandoffItems: [], newItems: [] });
    const handoffs = [handoff(makeAgent([["B."]], { name: "B" }), { inputFilter })];
    const scripts = [
      [hosted, call("pay", "c0")],
      [fail(boom)],
      [call("pay", "c1")],
      [call("transfer_to_B", "h1")],
      ["ok"],
    ];
    const { play, input } = openChats(scripts, { tools: [makeTool("pay")], handoffs });
    for (const content of ["one", "two", "three"]) await play(text(content));
    expect(input()).to.deep.equal([
      "user one",
      "hosted_tool_call",
      "call pay",
      "result ok",
      "user two",
      "call pay",
      "result ok",
      "call transfer_to_B",
      'result {"assistant":"B"}',
      "assistant B.",
      "user three",
    ]);
  });

  it("keep any two ids apart, and leave nothing of a deleted chat", async () => {
    const ids = ["a", "a:1", "a-1", "\ud800", "\ud801", "__proto__", "x".repeat(10_000)];
    const { chats, storage } = openChats(ids.map((_, index) => [`${index}`]));
    for (const id of ids) await collect(await chats.send(id, text("same")));
    for (const [index, id] of ids.entries())
      expect(textOf(await collect(await chats.follow(id)))).to.equal(`${index}`);
    for (const id of ids) await chats.delete(id);
    expect(storage.size).to.equal(0);
  });

  it("take as much for a turn after 200 turns as after 20", async () => {
    const { play, storage } = openChats(
      Array.from({ length: 200 }, (_, n) => [[call("f", `c${n}`)], ["An answer."]]).flat(),
      { tools: [makeTool("f")] },
    );
    const sizes = [];
    for (let turn = 1; turn <= 200; turn++) {
      await play(text("A question.", `m${turn}`));
      if (turn === 20 || turn === 200) sizes.push(sizeOf(storage) / turn);
    }
    expect(sizes[1]).to.be.at.most(sizes[0] * 1.02);
  }).timeout(120_000);

  it("refuse a bad request with its status and its field", async () => {
    const { play, agent } = openChats([]);
    const decision = { approvalId: "a", approved: true };
    const bad = [
      [undefined, 400, "The request"],
      [{}, 400, "either"],
      [{ message: { content: "a" } }, 400, "message.id"],
      [{ ...text("a"), replace: "yes" }, 400, "replace"],
      [text(" ", "m"), 400, "blank"],
      [text(7, "m"), 400, "message.content"],
      [text([{ type: "output_text", text: "a" }], "m"), 400, "message.content[0].type"],
      [text([{ type: "input_image" }], "m"), 400, "message.content[0].image"],
      [text("a", "m".repeat(513)), 413, "message.id"],
      [text("a".repeat(100_001), "m"), 413, "100000"],
      [text([{ type: "input_image", image: `data:,${"a".repeat(21 * 2 ** 20)}` }], "m"), 413, "files"],
      [text([{ type: "input_image", image: "https://example.com/a.png" }], "m"), 400, "data: URL"],
      [text([{ type: "input_file", file: { id: "file_1" } }], "m"), 400, "data: URL"],
      [text([{ type: "audio", audio: "https://example.com/a.mp3" }], "m"), 400, "data: URL"],
      [text([{ type: "audio", audio: { id: "audio_1" } }], "m"), 400, "audio"],
      [{ ...text("a"), after: "m" }, 400, "after"],
      [{ ...text("a"), decisions: [decision] }, 400, "either"],
      [{ results: [{ callId: "c", output: 1 }] }, 400, "results[0]"],
      [{ results: [{ callId: "c", output: "a", error: "b" }] }, 400, "results[0]"],
      [{ results: [{ callId: "c", output: "a".repeat(100_001) }] }, 413, "100000"],
      [{ decisions: [] }, 400, "decisions"],
      [{ decisions: Array(101).fill(decision) }, 413, "decisions"],
      [{ decisions: [decision, decision] }, 400, "twice"],
      [{ decisions: [{ ...decision, approved: "true" }] }, 400, "decisions[0].approved"],
      [{ decisions: [{ ...decision, reason: 1 }] }, 400, "decisions[0].reason"],
      [{ decisions: [{ ...decision, reason: "a".repeat(2001) }] }, 413, "decisions[0].reason"],
    ];
    for (const [request, status, field] of bad)
      expect(await rejection(play(request)))
        .to.include({ status })
        .and.have.property("message")
        .that.includes(field);
    expect(agent.model.requests).to.deep.equal([]);
  });

  it("take only the fields of a part that we know", async () => {
    const { play, agent } = openChats([["ok"]]);
    const parts = [
      { type: "input_image", image: "data:image/png;base64,AAAA", detail: "low" },
      { type: "input_file", file: "data:text/plain,a", filename: "a.txt" },
    ];
    await play(
      text(
        parts.map((part) => ({ ...part, providerData: { file_id: "file_1" } })),
        "m",
      ),
    );
    expect(agent.model.requests[0].input[0].content).to.deep.equal(parts);
  });

  it("stream text as soon as their runner's input guardrails have passed", async () => {
    const held = gate();
    const { chats, shown } = openChats(
      [["A", held.model]],
      {},
      { runner: new Runner({ inputGuardrails: passes }) },
    );
    await chats.send("c", text("one"));
    await until(async () => (await shown())[0].includes("A"));
    expect(await chats.cancel("c")).to.equal(true);
  });

  it("name the cause of a bad option", async () => {
    const good = { agent: makeAgent([]), storage: new Map() };
    for (const bad of [
      { agent: {} },
      { storage: undefined },
      { store: {} },
      { runId: "a" },
      { detail: "all" },
      { migrateFrom: {} },
    ]) {
      expect(() => createChats({ ...good, ...bad })).to.throw(TypeError, Object.keys(bad)[0]);
    }
    for (const bad of [{ leaseMs: 0 }, { maxHistoryTurns: -1 }, { maxHistoryTurns: "2" }])
      expect(() => createChats({ ...good, ...bad })).to.throw(RangeError, Object.keys(bad)[0]);
    expect(() => createChats({ ...good, storage: { get() {}, set() {}, delete() {} } })).to.throw(
      TypeError,
      "migrateFrom",
    );
    expect((await rejection(createChats(good).turns("c", { limit: 1.5 }))).message).to.include("limit");
    for (const method of ["cancel", "turns", "follow"])
      expect((await rejection(createChats(good)[method]("c", "m1"))).message).to.include("must be an object");
    expect((await rejection(createChats(good).turns(""))).message).to.include("chatId");
    expect(
      (await rejection(createChats(good).send("c", text("a"), { conversationId: "x" }))).message,
    ).to.include("conversationId");
    expect(
      (await rejection(createChats({ ...good, agent: { inputGuardrails: [] } }).send("c", text("a"))))
        .message,
    ).to.include("two copies");
  });

  for (const kind of ["mjs", "cjs"]) {
    it(`hand off, pause and resume with the SDK's build for .${kind}, also in a minified bundle`, async () => {
      const [entry, outfile] = [join(root, `spec/support/chat-program.${kind}`), tempPath("bundle.cjs")];
      await build({
        entryPoints: [entry],
        outfile,
        bundle: true,
        minify: true,
        platform: "node",
        logLevel: "error",
      });
      for (const program of [entry, outfile])
        expect(await node([program])).to.include({ code: 0, stdout: "paid\ncompleted\n" });
    }).timeout(60_000);
  }
});
