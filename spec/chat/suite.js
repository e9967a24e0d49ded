import { expect } from "chai";
import { asks, blocks, decide, openChats, text } from "../support/chats.js";
import { collect, drain, ofType, rejection, textOf, typesOf, until } from "../support/observe.js";
import { call, fail, gate, makeTool, nextTurn, tripwire } from "../support/script.js";
import { behavesLikeInstances } from "./instances-suite.js";

/** What chats must do on any storage and store. `optionsOf()` gives those. */
export function behavesLikeChats(optionsOf) {
  const open = async (scripts, config, options) =>
    openChats(scripts, config, { ...(await optionsOf()), ...options });

  it("gives each turn the history of those before, and has them all for the page", async () => {
    const { play, input, shown } = await open([["Wait.", call("f", "c1")], ["One."], ["Two."]], {
      tools: [makeTool("f")],
    });
    expect(textOf(await play(text("one")))).to.equal("Wait.One.");
    await play(text("two"));
    expect(input()).to.deep.equal([
      "user one",
      "assistant Wait.",
      "call f",
      "result ok",
      "assistant One.",
      "user two",
    ]);
    expect(await shown()).to.deep.equal([
      ["one", "completed", "Wait.", "f ok", "One."],
      ["two", "completed", "Two."],
    ]);
  });

  it("follows the run that the same message or the same decisions started, and runs nothing twice", async () => {
    const pay = asks();
    const { play, agent } = await open([[call("pay", "c1")], ["Paid."], ["Two."]], { tools: [pay] });
    const tenTimes = async (request) => {
      const [first, ...others] = await Promise.all(Array.from({ length: 10 }, () => play(request)));
      expect(others).to.deep.equal(Array(9).fill(first));
      return first;
    };
    const decision = decide(await tenTimes(text("one")), true);
    const resumed = await tenTimes(decision);
    expect(typesOf(resumed)).to.deep.equal(["tool_output", "text_delta", "completed"]);
    await play(text("two"));
    expect([await play(decision), pay.runs, agent.model.requests.length]).to.deep.equal([resumed, 1, 3]);
  });

  it("refuses another message while a run is going, and a decision that nothing awaits, with 409", async () => {
    const held = gate();
    const { chats, play } = await open([[held.model, call("pay", "c1")], ["No."]], { tools: [asks()] });
    const statusOf = async (request) => (await rejection(play(request))).status;
    const forged = { decisions: [{ approvalId: "c1", approved: true }] };
    expect(await statusOf(forged)).to.equal(409);
    const first = await chats.send("c", text("one"));
    expect([await statusOf(text("two")), await statusOf(forged)]).to.deep.equal([409, 409]);
    held.open();
    const paused = await collect(first);
    expect([
      await statusOf(forged),
      (await rejection(chats.send("other", decide(paused, true)))).status,
    ]).to.deep.equal([409, 409]);
    await play(decide(paused, false));
    expect(await statusOf(decide(paused, true))).to.equal(409);
  });

  it("follows the latest turn across its approvals as one sequence, from any place", async () => {
    const held = gate();
    const { chats, play, shown } = await open(
      [
        ["A", call("pay", "c1")],
        ["B", call("pay", "c2")],
        ["C", held.model, "D"],
      ],
      { tools: [asks()] },
    );
    expect(await chats.follow("c")).to.equal(undefined);
    const second = await play(decide(await play(text("one")), true));
    await chats.send("c", decide(second, false));
    const live = collect(await chats.follow("c"));
    await until(async () => (await shown())[0].includes("C"));
    held.open();
    const all = await live;
    expect([textOf(all), typesOf(all).filter((type) => /completed|paused/.test(type))]).to.deep.equal([
      "ABCD",
      ["paused", "paused", "completed"],
    ]);
    for (let after = 0; after <= all.length; after++)
      expect(await collect(await chats.follow("c", { after }))).to.deep.equal(all.slice(after));
    expect(await shown()).to.deep.equal([["one", "completed", "A", "pay ok", "B", "pay not_run", "CD"]]);
  });

  it("asks again, under a new approvalId, for a call that was left undecided", async () => {
    const pay = asks();
    const { play, input } = await open([[call("pay", "c1"), call("pay", "c2")], ["ok"]], { tools: [pay] });
    const { decisions } = decide(await play(text("one")), true);
    const again = await play({ decisions: decisions.slice(0, 1) });
    expect([(await rejection(play({ decisions: decisions.slice(1) }))).status, pay.runs]).to.deep.equal([
      409, 1,
    ]);
    await play({ decisions: [decisions[0], { ...decide(again, false).decisions[0], reason: "Too much." }] });
    expect(input().slice(-2)).to.deep.equal(["result paid", "result Too much."]);
  });

  it("does not run the calls that a new message leaves waiting, and shows that", async () => {
    const pay = asks();
    const { play, input, shown } = await open([["Pay?", call("pay", "c1")], ["Two."]], { tools: [pay] });
    const paused = await play(text("one"));
    await play(text("two"));
    expect(input().join("|")).to.match(
      /^user one\|assistant Pay\?\|call pay\|result This call was not run.*\|user two$/,
    );
    expect([
      (await shown())[0],
      (await rejection(play(decide(paused, true)))).status,
      pay.runs,
    ]).to.deep.equal([["one", "completed", "Pay?", "pay not_run"], 409, 0]);
  });

  it("takes the next message as soon as a Stop resolves, and the model knows what ran, what may have, and what was seen", async () => {
    const held = gate();
    const tools = [makeTool("pay", () => "paid"), makeTool("slow", held.tool)];
    const { chats, play, input, shown } = await open(
      [["A", call("pay", "c1")], ["B", call("slow", "c2")], ["Two."]],
      { tools },
      { emitToolCalls: false, emitToolOutputs: false },
    );
    expect(await chats.cancel("c")).to.equal(false);
    await chats.send("c", text("one"));
    await held.reached;
    expect(await chats.cancel("c")).to.equal(true);
    await play(text("two"));
    expect(input().join("|")).to.match(
      /^user one\|assistant A\|call pay\|result paid\|assistant B\|call slow\|result .*may have had its effect.*\|user two$/,
    );
    expect([(await shown())[0], await chats.cancel("c")]).to.deep.equal([
      ["one", "stopped", "A", "B"],
      false,
    ]);
  });

  it("goes on from the last finished call on a retry, and drops the later turns on an edit", async () => {
    const pay = makeTool("pay", () => "paid");
    const { play, input, shown } = await open(
      [
        ["Wait.", call("pay", "c1")],
        ["Half", fail(new Error("boom"))],
        ["Whole."],
        ["Again."],
        ["Two."],
        ["Edited."],
      ],
      { tools: [pay] },
    );
    await play(text("one"));
    for (const answer of ["Whole.", "Again."]) {
      await play({ ...text("one"), replace: true });
      expect([input(), await shown(), pay.runs]).to.deep.equal([
        ["user one", "assistant Wait.", "call pay", "result paid"],
        [["one", "completed", "pay ok", answer]],
        1,
      ]);
    }
    await play(text("two"));
    await play({ ...text("other", "one"), replace: true, lastSeen: "two" });
    expect([input(), await shown()]).to.deep.equal([["user other"], [["other", "completed", "Edited."]]]);
  });

  it("keeps what a guardrail blocks out of the history and the turns, and the tools that had finished in them", async () => {
    const config = {
      tools: [makeTool("pay", () => "paid")],
      inputGuardrails: blocks("BAD"),
      outputGuardrails: blocks("SECRET"),
    };
    const { chats, play, input, shown } = await open([[call("pay", "c1")], ["SECRET"], ["Fine."]], config, {
      holdText: false,
    });
    for (const content of ["one", "BAD"])
      expect((await play(text(content, `id${content.length}${content[0]}`))).at(-1).error.code).to.equal(
        "guardrail_tripped",
      );
    expect(await shown()).to.deep.equal([["one", "failed", "pay ok"]]);
    await play(text("two"));
    expect(input()).to.deep.equal(["user one", "call pay", "result paid", "user two"]);
    expect(JSON.stringify(await chats.turns("c"))).not.to.match(/BAD|SECRET/);
  });

  it("keeps a tool's output that was blocked as the answer out of both", async () => {
    const config = {
      tools: [makeTool("pay", () => "SECRET")],
      toolUseBehavior: "stop_on_first_tool",
      outputGuardrails: tripwire,
    };
    const { chats, play, input } = await open([[call("pay", "c1")], ["x"]], config);
    await play(text("one"));
    await play(text("two"));
    expect(JSON.stringify([input(), await chats.turns("c")]))
      .to.include("call pay")
      .and.not.include("SECRET");
  });

  it("stops and forgets a chat, which can then begin anew", async () => {
    const held = gate();
    const { chats, play, input } = await open([["One."], [held.model], ["New."]]);
    await play(text("one"));
    const going = drain(await chats.send("c", text("two")));
    await held.reached.then(nextTurn);
    await Promise.all([chats.delete("c"), chats.delete("c"), chats.delete("unknown")]);
    expect(ofType((await going).events, "error")[0].error.reason).to.equal("cancel");
    expect([await chats.turns("c"), await chats.follow("c")]).to.deep.equal([[], undefined]);
    expect([textOf(await play(text("one"))), input()]).to.deep.equal(["New.", ["user one"]]);
  });

  it("gives a page of turns with their times, and never uses an id twice", async () => {
    const { chats, play } = await open([["1"], ["2"], ["3"], ["4"], ["5"]]);
    const from = new Date().toISOString();
    for (const content of ["a", "b", "c", "d"]) await play(text(content));
    const all = await chats.turns("c");
    for (const { time } of all) expect(time >= from && time <= new Date().toISOString()).to.equal(true);
    expect([
      await chats.turns("c", { limit: 2 }),
      await chats.turns("c", { limit: 2, before: all[3].id }),
      await chats.turns("c", { limit: 9, before: all[1].id }),
      await chats.turns("c", { before: all[0].id }),
      await chats.turns("c", { limit: 0 }),
      (await rejection(chats.turns("c", { before: "a" }))).code,
    ]).to.deep.equal([all.slice(2), all.slice(1, 3), all.slice(0, 1), [], [], "unknown_turn"]);
    await chats.delete("c");
    await play(text("a"));
    expect(all.map(({ id }) => id)).not.to.include((await chats.turns("c"))[0].id);
  });

  it("gives any text back as it was, under any chat id", async () => {
    const odd = `'); DROP TABLE x; -- \0\0 0,1 \ud800 \u2028 \u{1f600} {a} $1 %s \\ \x1e`;
    const contents = [`\0${odd}`, odd.repeat(50), "\u00000"];
    const { chats } = await open(contents.map((content) => [content]));
    for (const content of contents) await collect(await chats.send(odd, text(content, content.slice(0, 90))));
    expect(
      (await chats.turns(odd)).map(({ message, view }) => [message.content, view.parts[0].text]),
    ).to.deep.equal(contents.map((content) => [content, content.toWellFormed()]));
  });

  it("can be deleted and stopped in onEnd, which finds the turn in the history", async () => {
    const seen = [];
    const onEnd = async ({ chatId }) => {
      seen.push((await chats.history(chatId)).length, await chats.cancel(chatId));
      await chats.delete(chatId);
    };
    const { chats, play } = await open([["One."]], {}, { onEnd });
    expect([(await play(text("one"))).at(-1).type, seen, await chats.turns("c")]).to.deep.equal([
      "completed",
      [2, false],
      [],
    ]);
  });

  behavesLikeInstances(optionsOf);
}
