import {
  applyPatchTool,
  computerTool,
  handoff,
  hostedMcpTool,
  RunContext,
  Runner,
  shellTool,
} from "@openai/agents";
import { expect } from "chai";
import { browserTool, createChats } from "run-output-stream/chat";
import { z } from "zod";
import { asks, blocks, decide, httpError, openChats, said, text } from "../support/chats.js";
import { collect, rejection, textOf, typesOf } from "../support/observe.js";
import {
  call,
  deferred,
  fail,
  gate,
  makeAgent,
  makeStrictAgent,
  makeTool,
  message,
  nextTurn,
  passes,
  ScriptModel,
  slowGuardrail,
} from "../support/script.js";

const again = (content) => ({ ...text(content), replace: true });
const failing = (status) => [fail(httpError(status))];
const thought = { type: "reasoning", id: "rs1", content: [], providerData: { signature: "s" } };
const user = (content) => ({ role: "user", content });

describe("a chat's history", () => {
  it("has the SDK's own items of a step with parallel calls, after its turn broke off and on a regenerate", async () => {
    const step = [
      thought,
      { ...call("f", "c1"), id: "fc1", providerData: { signature: "t" } },
      { ...call("f", "c2"), id: "fc2" },
    ];
    const { chats, play, agent } = openChats([step, ["Half", ...failing(503)], ["Whole."]], {
      tools: [makeTool("f")],
    });
    await play(text("one"));
    const [, { input }] = agent.model.requests;
    expect(await chats.history("c")).to.deep.equal([...input, message("Half")]);
    await play(again("one"));
    expect(agent.model.requests[2].input).to.deep.equal(input);
  });

  it("leaves out what the SDK leaves out of an item, and reasoning that nothing follows", async () => {
    const hosted = { type: "hosted_tool_call", name: "web_search_call", created_by: "x" };
    const { chats, play } = openChats([[thought], [{ ...thought, id: "rs2" }, hosted, message("One.")]]);
    await play(text("one"), { reasoningItemIdPolicy: "omit" });
    const history = await chats.history("c");
    expect(typesOf(history)).to.deep.equal(["message", "reasoning", "hosted_tool_call", "message"]);
    expect(JSON.stringify(history)).not.to.match(/rs2|created_by/);
  });

  it("is cleaned within a run, before and after a filter of the user's, who gets a copy", async () => {
    const seen = [];
    const callModelInputFilter = ({ modelData }) => {
      seen.push(modelData.input.at(-2)?.arguments);
      modelData.input[0].content += "!";
      return { ...modelData, input: [...modelData.input, user(" ")] };
    };
    const options = { runner: new Runner({ callModelInputFilter }) };
    const { play, input } = openChats(
      [[call("f", "c1", '{"a":')], ["ok"]],
      { tools: [makeTool("f")] },
      options,
    );
    await play(text("one"));
    expect([input()[0], input().length, typeof JSON.parse(seen[1])]).to.deep.equal([
      "user one!",
      3,
      "object",
    ]);
    expect((await play(text("two"), { callModelInputFilter: () => undefined })).at(-1).type).to.equal(
      "error",
    );
  });

  it("has at most maxHistoryTurns earlier turns, each whole, also across a pause", async () => {
    const scripts = [["One."], [call("f", "c1")], ["Two."], [call("pay", "c2")], ["Three."]];
    const { chats, play, input } = openChats(
      scripts,
      { tools: [makeTool("f"), asks()] },
      { maxHistoryTurns: 1 },
    );
    for (const content of ["one", "two"]) await play(text(content));
    await play(decide(await play(text("three")), true));
    const three = ["user three", "call pay", "result paid"];
    expect(input()).to.deep.equal(["user two", "call f", "result ok", "assistant Two.", ...three]);
    expect(said(await chats.history("c"))).to.deep.equal([...three, "assistant Three."]);
  });

  it("begins at the latest compaction", async () => {
    const { chats, play } = openChats([
      ["One."],
      [{ type: "compaction", encrypted_content: "x" }, message("Two.")],
    ]);
    for (const content of ["one", "two"]) await play(text(content));
    expect(said(await chats.history("c"))).to.deep.equal(["compaction", "assistant Two."]);
  });

  it("keeps out an answer whose output guardrail a Stop left undecided, the runner's too", async () => {
    for (const isRunners of [false, true]) {
      const slow = slowGuardrail();
      const config = { outputGuardrails: slow.list };
      const options = { toolGraceMs: 0, runner: new Runner(isRunners ? config : {}) };
      const { chats } = openChats([["SECRET"]], isRunners ? {} : config, options);
      await chats.send("c", text("one"));
      await slow.reached.then(() => chats.cancel("c"));
      slow.decide(false);
      expect(said(await chats.history("c"))).to.deep.equal(["user one"]);
    }
  });

  it("keeps a message whose guardrail has passed, although the run was stopped before any item", async () => {
    const held = gate();
    const { chats } = openChats([[held.model]], { inputGuardrails: passes });
    await chats.send("c", text("one"));
    await held.reached.then(() => chats.cancel("c"));
    expect(said(await chats.history("c"))).to.deep.equal(["user one"]);
  });

  it("answers a call of each kind that the user has left waiting", async () => {
    const actions = [
      "screenshot",
      "click",
      "doubleClick",
      "scroll",
      "type",
      "wait",
      "move",
      "keypress",
      "drag",
    ];
    const computer = {
      environment: "mac",
      dimensions: [1, 1],
      ...Object.fromEntries(actions.map((name) => [name, () => ""])),
    };
    const tools = [
      shellTool({ shell: { run() {} }, needsApproval: true }),
      applyPatchTool({ editor: {}, needsApproval: true }),
      computerTool({
        computer,
        needsApproval: true,
      }),
      hostedMcpTool({ serverLabel: "m", serverUrl: "https://example.com/", requireApproval: "always" }),
    ];
    const request = {
      type: "mcp_approval_request",
      id: "r1",
      server_label: "m",
      name: "mail",
      arguments: "{}",
    };
    const calls = [
      { type: "shell_call", callId: "c1", status: "completed", action: { commands: ["ls"] } },
      {
        type: "apply_patch_call",
        callId: "c2",
        status: "completed",
        operation: { type: "delete_file", path: "a" },
      },
      { type: "computer_call", callId: "c3", status: "completed", action: { type: "screenshot" } },
      { type: "hosted_tool_call", id: "r1", name: "mcp_approval_request", providerData: request },
    ];
    const { chats, play } = openChats([], { tools, model: new ScriptModel([calls, ["Two."]]) });
    expect((await play(text("one"))).at(-1).interruptions).to.have.length(4);
    expect(textOf(await play(text("two")))).to.equal("Two.");
    const items = (await chats.history("c")).slice(1, -2);
    expect(typesOf(items)).to.deep.equal([
      ...["shell_call", "apply_patch_call", "function_call"],
      ...["shell_call_output", "apply_patch_call_output", "function_call_result"],
    ]);
    expect(JSON.stringify(items).match(/was not run/g)).to.have.length(3);
  });
});

describe("a regenerate", () => {
  it("goes on with the agent that had the turn, under its guardrails, and can pause there", async () => {
    const pay = makeTool("pay");
    const scripts = [[call("pay", "c1")], ["Fine."], ["SECRET"], [call("refund", "c2")], ["Refunded."]];
    const specialist = makeStrictAgent(scripts, {
      name: "B",
      tools: [pay, asks("refund")],
      outputGuardrails: blocks("SECRET"),
    });
    const { play, agent, shown } = openChats([[call("transfer_to_B", "h1")]], {
      handoffs: [handoff(specialist)],
    });
    await play(text("one"));
    expect((await play(again("one"))).at(-1).error.code).to.equal("guardrail_tripped");
    await play(decide(await play(again("one")), true));
    expect([agent.model.requests.length, pay.runs, await shown()]).to.deep.equal([
      1,
      1,
      [["one", "completed", "B undefined", "pay ok", "refund ok", "Refunded."]],
    ]);
  });

  it("that an input guardrail blocks takes the message out of the history and the turns, but not its tools", async () => {
    let isOn = false;
    const config = { tools: [makeTool("pay")], inputGuardrails: blocks("BAD", () => isOn) };
    const { chats, play, input } = openChats([[call("pay", "c1")], ["One."], ["Two."]], config);
    await play(text("BAD"));
    isOn = true;
    await play(again("BAD"));
    await play(text("two"));
    expect(input()).to.deep.equal(["user [This message was removed.]", "call pay", "result ok", "user two"]);
    expect((await chats.turns("c", { limit: 2 })).map(({ message }) => message.id)).to.deep.equal(["two"]);
  });

  it("drops a call that was never approved, and follows itself while it is going", async () => {
    const held = gate();
    const { chats, play, input } = openChats([[call("pay", "c1")], [held.model, "Again."]], {
      tools: [asks()],
    });
    const paused = await play(text("one"));
    const both = [await chats.send("c", again("one")), await chats.send("c", again("one"))];
    held.open();
    expect([(await Promise.all(both.map(collect))).map((records) => textOf(records)), input()]).to.deep.equal(
      [["Again.", "Again."], ["user one"]],
    );
    expect((await rejection(play(decide(paused, true)))).code).to.equal("not_awaited");
  });

  it("asks again after a rejection and draws a picture anew, but shows a rejected call that it must keep", async () => {
    const picture = (id) => ({
      type: "hosted_tool_call",
      id,
      name: "image_generation_call",
      status: "completed",
      output: "AAAA",
      providerData: { type: "image_generation_call" },
    });
    const scripts = [
      ...[[call("f", "c0"), call("pay", "c1")], [call("pay", "c2")]],
      ...[
        [picture("p1"), message("One.")],
        [picture("p2"), message("Again.")],
      ],
    ];
    const { chats, play, input } = openChats(
      scripts,
      { tools: [makeTool("f"), asks()] },
      { emitFiles: true },
    );
    await play(decide(await play(decide(await play(text("one")), false)), false));
    await play(again("one"));
    expect(input().join()).to.match(/^user one,call f,call pay,result ok,result [^,]*$/);
    const { parts } = (await chats.turns("c"))[0].view;
    expect(
      parts.flatMap(({ callId, state = "file" }) => (callId ? `${callId} ${state}` : [])),
    ).to.have.members(["c0 ok", "c1 not_run", "p2 ok", "p2 file"]);
  });

  it("is a known message under a new requestId, while an id that is known follows its own run", async () => {
    const { play, shown } = openChats([["1"], ["2"]]);
    const answers = [];
    for (const requestId of ["r1", "r1", "r2", "r1", "r2"])
      answers.push(textOf(await play({ ...text("one"), requestId })));
    expect([answers.join(""), await shown()]).to.deep.equal(["11212", [["one", "completed", "2"]]]);
  });
});

describe("a message with after", () => {
  it("follows the last turn that it names, even a dropped one, or else begins the chat", async () => {
    const { chats, play, input, shown } = openChats([["1"], ["2"], ["1b"], ["3"], ["4"], ["5"]]);
    for (const content of ["one", "two"]) await play(text(content));
    const [first] = await chats.turns("c");
    await play({ ...again("one"), lastSeen: "two" });
    await play({ ...text("three"), after: ["one", first.id, "forged"] });
    expect([input(), (await shown()).length]).to.deep.equal([["user one", "assistant 1", "user three"], 2]);
    await play({ ...text("four"), after: ["one", first.id, "two"] });
    expect(input().join()).to.equal("user one,assistant 1,user two,assistant 2,user four");
    expect((await chats.turns("c", { limit: 2 })).map(({ message }) => message.id)).to.deep.equal([
      "two",
      "four",
    ]);
    await play({ ...text("five"), after: ["forged"] });
    expect(input()).to.deep.equal(["user five"]);
  });

  it("keeps the notes that the server has appended there, which the page cannot name", async () => {
    const { chats, play, agent } = openChats([["1"], ["2"]]);
    const note = (content) => chats.append("c", [{ role: "system", content }]);
    await note("x");
    await play({ ...text("one"), after: [] });
    await note("y").then(() => note("z"));
    await play({ ...text("two"), after: ["one"] });
    expect(agent.model.requests[1].input.map(({ content }) => content[0].text ?? content)).to.deep.equal([
      "x",
      "one",
      "1",
      "y",
      "z",
      "two",
    ]);
  });
});

describe("a chat's pause", () => {
  const locate = () => browserTool({ name: "locate", description: "", parameters: z.object({}) });
  const result = (output, callId = "b1") => ({ results: [{ callId, output }] });

  it("counts the usage before it, once, and its outcome names the chat and the turn", async () => {
    for (const context of [undefined, new RunContext()]) {
      const outcomes = [];
      const { chats, play } = openChats(
        [[call("pay", "c1")], [call("pay", "c2")], ["ok"]],
        { tools: [asks()] },
        { onEnd: (outcome) => outcomes.push(outcome) },
      );
      let records = await play(text("one"), { context });
      for (const _ of [1, 2]) records = await play(decide(records, true), { context });
      const [{ id }] = await chats.turns("c");
      expect(outcomes.map(({ chatId, turnId, usage }) => [chatId, turnId, usage.totalTokens])).to.deep.equal(
        [5, 10, 15].map((tokens) => ["c", id, tokens]),
      );
    }
  });

  it("that the SDK cannot resume ends in a plain error, with its calls not run", async () => {
    const [pay, errors] = [asks(), []];
    const config = {
      tools: [makeTool("f"), pay],
      outputGuardrails: passes,
      toolUseBehavior: { stopAtToolNames: ["pay"] },
    };
    const { play, shown, input } = openChats([["Hi", call("f", "c1"), call("pay", "c2")], ["Two."]], config, {
      onError: (error) => errors.push(error),
    });
    expect((await play(decide(await play(text("one")), true))).at(-1).error.code).to.equal("run_failed");
    await play(text("two"));
    expect([(await shown())[0], pay.runs, errors.length]).to.deep.equal([
      ["one", "failed", "Hi", "f ok", "pay not_run"],
      0,
      1,
    ]);
    expect(input().at(-2)).to.include("was not run");
  });

  it("that onEnd fails is never shown, and its calls count as not run", async () => {
    const ended = deferred();
    const onEnd = ({ event }) => ended.resolve(event.interruptions[0]) ?? fail(new Error("boom"))();
    const { chats, play } = openChats([[call("pay", "c1")]], { tools: [asks()] }, { onEnd });
    await play(text("one"));
    const { approvalId } = await ended.promise;
    expect((await rejection(play({ decisions: [{ approvalId, approved: true }] }))).code).to.equal(
      "not_awaited",
    );
    expect(said(await chats.history("c")).at(-1)).to.include("was not run");
  });

  it("resumes with the input that a handoff's filter has left", async () => {
    const filters = [(items) => [user("summary"), items.at(-1)], () => "summary"];
    for (const [index, change] of filters.entries()) {
      const specialist = makeStrictAgent([[call("pay", "c1")], ["ok"]], { name: "B", tools: [asks()] });
      const inputFilter = (data) => ({
        inputHistory: change(data.inputHistory),
        preHandoffItems: [],
        newItems: [],
      });
      const { play } = openChats([["One."], [call("transfer_to_B", "h1")]], {
        handoffs: [handoff(specialist, { inputFilter })],
      });
      await play(text("one"));
      await play(decide(await play(text("two")), true));
      expect(said(specialist.model.requests[1].input)).to.deep.equal([
        "user summary",
        ...(index ? [] : ["user two"]),
        "call pay",
        "result paid",
      ]);
    }
  });

  it("goes on when map has dropped its last record", async () => {
    const ended = deferred();
    const options = { map: () => undefined, onEnd: ({ event }) => ended.resolve(event) };
    const { play, input } = openChats([[call("pay", "c1")], ["ok"]], { tools: [asks()] }, options);
    await play(text("one"));
    await play(decide([await ended.promise], true));
    expect(input().at(-1)).to.equal("result paid");
  });

  it("takes a result only for a browser call that it awaits, and keeps an open approval's id meanwhile", async () => {
    const pay = asks();
    const { play, input } = openChats([[call("locate", "b1"), call("pay", "c1")], ["ok"]], {
      tools: [locate(), pay],
    });
    const [, { approvalId }] = (await play(text("one"))).at(-1).interruptions;
    for (const request of [result("yes", "c1"), { ...result("Oslo"), turnId: "other" }])
      expect((await rejection(play(request))).code).to.equal("not_awaited");
    const answered = await play({ ...result("Oslo"), turnId: "one" });
    expect([await play(result("Bergen")), pay.runs]).to.deep.equal([answered, 0]);
    expect((await rejection(play({ ...result("Oslo"), turnId: "other" }))).code).to.equal("not_awaited");
    await play({ decisions: [{ approvalId, approved: true }], ...result("Bergen") });
    expect(input().slice(-2)).to.deep.equal(["result Oslo", "result paid"]);
  });

  it("holds an answer that comes while the other answer's run is going, in either order", async () => {
    for (const isResultFirst of [false, true]) {
      const [reached, release] = [deferred(), deferred()];
      let runs = 0;
      const options = { onEnd: () => runs++ === 1 && (reached.resolve() ?? release.promise) };
      const { chats, play, input } = openChats(
        [[call("locate", "b1"), call("pay", "c1")], ["ok"]],
        { tools: [locate(), asks()] },
        options,
      );
      const [, { approvalId }] = (await play(text("one"))).at(-1).interruptions;
      const answers = [{ decisions: [{ approvalId, approved: true }] }, result("Oslo")];
      const [first, second] = isResultFirst ? answers.reverse() : answers;
      await chats.send("c", first);
      await reached.promise;
      const playing = play(second);
      await nextTurn().then(release.resolve);
      expect([textOf(await playing), input().slice(-2).sort()]).to.deep.equal([
        "ok",
        ["result Oslo", "result paid"],
      ]);
    }
  });

  it("resumes after a guardrail that gave no outputInfo", async () => {
    const { play } = openChats([[call("pay", "c1")], ["Paid."]], {
      tools: [asks()],
      inputGuardrails: passes,
    });
    expect(textOf(await play(decide(await play(text("one")), true)))).to.equal("Paid.");
  });

  it("that is left has the results that came with the message, says that the others may have run, and asks no more", async () => {
    const calls = ["b1", "b2", "b3"].map((id) => call("locate", id));
    const { play, input, shown } = openChats([calls, ["Two."]], { tools: [locate()] });
    await play(text("one"));
    await play({
      ...text("two"),
      results: [
        { callId: "b1", output: "Oslo" },
        { callId: "b2", error: "Denied." },
      ],
    });
    expect(input().slice(4).join("|")).to.match(
      /^result Oslo\|result Denied.\|result .*may have had its effect.*\|user two$/,
    );
    expect((await shown())[0]).to.deep.equal([
      "one",
      "completed",
      "locate ok",
      "locate failed",
      "locate unknown",
    ]);
    expect((await play(text("one"))).at(-1)).to.deep.include({ type: "completed", interruptions: [] });
  });

  it("that is left with a result which the provider refuses goes on without that result", async () => {
    const { play, input } = openChats([[call("locate", "b1")], ["ok"]], {
      tools: [locate()],
      provider: { maxLength: 4000 },
    });
    await play(text("one"));
    expect(textOf(await play({ ...text("two"), ...result("x".repeat(5000)) }))).to.equal("ok");
    expect(input().join()).to.match(/^user one,call locate,result This tool ran, .*,user two$/);
  });
});

describe("a chat's agent function", () => {
  it("chooses who begins each turn, and a resume is given the name that its turn was", async () => {
    const B = makeStrictAgent([[call("pay", "c1")], ["Paid."], ["Two."]], { name: "B", tools: [asks()] });
    const [A, asked] = [makeStrictAgent([[call("transfer_to_B", "h1")]], { handoffs: [B] }), []];
    const agent = async (choice) => asked.push(choice) && (choice.lastAgent === "B" ? B : A);
    const { chats, play } = openChats([], {}, { agent });
    await play(decide(await play(text("one"), { context: 1 }), true), { context: 2 });
    await chats.append("c", [user("imported")]);
    expect(textOf(await play(text("two"), { context: 3 }))).to.equal("Two.");
    expect(asked).to.deep.equal(
      [undefined, undefined, "B"].map((lastAgent, n) => ({ chatId: "c", context: n + 1, lastAgent })),
    );
  });

  it("that throws or returns something else leaves the chat as it was", async () => {
    const [storage, boom] = [new Map(), new Error("boom")];
    const { play } = openChats([[call("pay", "c1")], ["Paid."]], { tools: [asks()] }, { storage });
    const decision = decide(await play(text("one")), true);
    const before = [...storage];
    for (const [agent, cause] of [
      [fail(boom), "boom"],
      [() => "A", "must return an Agent, not string"],
      [async () => null, "not null"],
    ])
      for (const request of [decision, text("two")])
        expect((await rejection(createChats({ agent, storage }).send("c", request))).message).to.include(
          cause,
        );
    expect([[...storage], textOf(await play(decision))]).to.deep.equal([before, "Paid."]);
  });
});

describe("append", () => {
  const result = {
    type: "function_call_result",
    name: "f",
    callId: "c1",
    status: "completed",
    output: "PRIVATE",
  };

  it("makes a turn of each user's message, and shows what the options would have sent, but no system item", async () => {
    const items = [
      { role: "system", content: "SYSTEM" },
      { role: "assistant", content: "Welcome." },
      ...[
        user("a"),
        message("Wait."),
        call("f", "c1"),
        result,
        { ...message("Done."), status: undefined },
        message("More."),
      ],
    ];
    for (const emitToolOutputs of [false, true]) {
      const { chats, play, agent } = openChats([["Two."], ["Again."]], {}, { emitToolOutputs });
      await chats.append("c", items);
      await chats.append("c", [items[0]]);
      await chats.append("c", []);
      const turns = await chats.turns("c");
      expect(
        turns.map(({ message, view }) => [
          message?.content,
          ...view.parts.map((part) => part.text ?? part.output),
        ]),
      ).to.deep.equal([
        [undefined, "Welcome."],
        ["a", "Wait.", emitToolOutputs ? "PRIVATE" : undefined, "Done.", "More."],
      ]);
      expect([
        await chats.follow("c"),
        (await rejection(play({ message: turns[1].message }))).code,
      ]).to.deep.equal([undefined, "already_answered"]);
      await play(text("two"));
      expect(agent.model.requests[0].input).to.have.length(items.length + 2);
      await play({ message: turns[1].message, replace: true, lastSeen: "two" });
      expect(agent.model.requests[1].input.at(-1)).to.deep.equal(result);
    }
  });

  it("names the item that is bad, and leaves the chat as it was", async () => {
    const storage = new Map();
    const chats = createChats({ agent: () => makeAgent([]), storage });
    const bad = [
      ["text", "items must be a list"],
      [[user("a"), undefined], "items[1] is not"],
      [[{ role: "user", content: 1 }], "items[0] is not"],
      [[{ ...user("a"), providerData: { n: 1n } }], "BigInt"],
      [[user("a"), result], "items[1] is the result"],
      [[call("f", "c1"), user("a"), result], "items[0] is a call"],
    ];
    for (const [items, cause] of bad)
      expect(await rejection(chats.append("c", items)))
        .to.be.instanceOf(TypeError)
        .with.property("message")
        .that.includes(cause);
    expect(storage.size).to.equal(0);
  });

  it("is refused while a run is going or an approval waits", async () => {
    const held = gate();
    const { chats } = openChats([[held.model, call("pay", "c1")]], { tools: [asks()] });
    const going = await chats.send("c", text("one"));
    expect(await rejection(chats.append("c", [user("a")]))).to.include({ status: 409, code: "turn_running" });
    held.open();
    await collect(going);
    expect(await rejection(chats.append("c", [user("a")]))).to.include({ status: 409, code: "turn_paused" });
  });
});
