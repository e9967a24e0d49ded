// Draws every kind of request, in every combination of its fields, and holds a chat to a plain model of it.
// PROPERTY_SEED and PROPERTY_RUNS search further. PROPERTY_SHRINK=1 shortens a failing case, which can take minutes.
import { hash } from "node:crypto";
import { expect } from "chai";
import fc from "fast-check";
import { browserTool, createChats } from "run-output-stream/chat";
import { z } from "zod";
import { ChatModel } from "../support/chat-model.js";
import { ALL, collect } from "../support/observe.js";
import { call, makeAgent, makeTool, message, StrictModel } from "../support/script.js";

/** The steps that the agent takes before it answers, by the first word of the message. A step is a list of tools. */
const STEPS = {
  say: [],
  read: [["read"]],
  pay: [["pay"]],
  locate: [["locate"]],
  both: [["pay", "locate", "refund"]],
  chain: [["read"], ["locate"], ["pay"]],
};
const FIRST_STATES = { pay: "awaiting_approval", refund: "awaiting_approval", locate: "awaiting_result" };
/** Few values, so that the same one comes up in several roles and turns, and is stored once for all of them. */
const VALUES = [3, 300, 301, 1900, 20_000, 90_000].map((length, index) =>
  `value ${index} `.padEnd(length, "é"),
);
const PICTURES = [20_000, 70_000].map((length) => `data:image/png;base64,${"A".repeat(length)}`);

const firstWord = (content) => (content[0].text ?? content).split(" ")[0];
const pick = (list, index) => list.at(-1 - (index % list.length));
const maybe = (arbitrary, times = 1, absent = 1) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: absent }, { arbitrary, weight: times });

// What is drawn has numbers in place of ids. 0 stands for the latest, and a larger one for something older.
const age = fc.constantFrom(0, 0, 0, 0, 1, 2, 3);
const name = fc.record({
  age,
  by: fc.constantFrom("turn", "turn", "message", "message", "message", "nothing"),
});
const value = fc.constantFrom(...VALUES);
const content = fc
  .tuple(fc.constantFrom(...Object.keys(STEPS), "locate", "both"), value, maybe(fc.constantFrom(...PICTURES)))
  .map(([kind, text, image]) => {
    const words = `${kind} ${text}`;
    return image
      ? [
          { type: "input_text", text: words },
          { type: "input_image", image },
        ]
      : words;
  });
const list = (item) => fc.array(item, { minLength: 1, maxLength: 2 });
const decisions = list(
  fc.record({ age, approved: fc.boolean(), reason: maybe(fc.constantFrom(...VALUES.slice(0, 4))) }),
);
const results = list(fc.record({ age, field: fc.constantFrom("output", "output", "error"), value }));
const drawnMessage = fc.record({ knownAge: maybe(age), isSame: fc.boolean(), content });
const otherFields = {
  replace: maybe(fc.constantFrom(true, true, true, false)),
  requestId: maybe(fc.constantFrom("r1", "r2"), 1, 2),
  after: maybe(fc.array(name, { maxLength: 3 }), 1, 4),
  turnId: maybe(name, 1, 2),
  lastSeen: maybe(name),
};
const action = (type, weight, fields) => ({
  weight,
  arbitrary: fc.record({ type: fc.constant(type), instance: fc.nat(1), ...fields }),
});
const actions = fc.oneof(
  action("send", 12, {
    message: drawnMessage,
    decisions: maybe(decisions, 1, 20),
    results: maybe(results),
    ...otherFields,
  }),
  action("send", 10, { decisions: maybe(decisions), results: maybe(results, 3), ...otherFields }),
  action("repeat", 3, { age }),
  action("cancel", 2, { turnId: maybe(name, 4) }),
  action("append", 1, { text: value }),
  action("delete", 1, { isMeant: fc.constantFrom(true, false, false) }),
);

/** The agent's choices. The real agent and the model of the chat each have their own, and must make the same. */
function newMind() {
  let count = 0;
  return {
    /** Returns the calls that come next in a turn, or its answer. */
    next(kind, calledNames) {
      const step = STEPS[kind].find((names) => !calledNames.includes(names[0]));
      if (step) return step.map((name) => ({ name, callId: `call-${count++}` }));
      return [{ text: `${count++} ${pick(VALUES, count)}` }];
    },
    resultOf: (callId) => pick(VALUES, Number(callId.slice("call-".length))),
  };
}

function realAgent(executed, inputs) {
  const mind = newMind();
  function getStreamedResponse(request) {
    inputs.push(request.input);
    const turn = request.input.slice(request.input.findLastIndex(({ role }) => role === "user"));
    const called = turn.filter(({ type }) => type === "function_call").map(({ name }) => name);
    const script = mind
      .next(firstWord(turn[0].content), called)
      .map((part) => part.text ?? call(part.name, part.callId));
    return new StrictModel([script]).getStreamedResponse(request);
  }
  function execute(_args, _context, { toolCall }) {
    executed.push(toolCall.callId);
    return mind.resultOf(toolCall.callId);
  }
  const tools = [
    makeTool("read", execute),
    makeTool("pay", execute, { needsApproval: true }),
    makeTool("refund", execute, { needsApproval: true }),
    browserTool({ name: "locate", description: "Finds the user.", parameters: z.object({}) }),
  ];
  return makeAgent([], { model: { getStreamedResponse }, tools });
}

function modelOfChat(executed) {
  const mind = newMind();
  function execute({ callId }) {
    executed.push(callId);
    return mind.resultOf(callId);
  }
  function begin(part) {
    if (!part.name) return part;
    const state = FIRST_STATES[part.name];
    return state ? { ...part, state } : { ...part, state: "ok", told: execute(part) };
  }
  const respond = ({ message, parts }) =>
    mind
      .next(
        firstWord(message.content),
        parts.map(({ name }) => name),
      )
      .map(begin);
  return new ChatModel({ respond, execute });
}

/** Shortens a long text, so that a failure can be read. */
const brief = (text) => (text?.length > 40 ? `${text.slice(0, 16)}… ${hash("md5", text).slice(0, 8)}` : text);
const briefly = (anything) =>
  JSON.stringify(anything, (_, each) => (typeof each === "string" ? brief(each) : each));
const briefContent = (content) => [content].flat().map((part) => brief(part.text ?? part.image ?? part));
/** The library puts words of its own around an error or a reason, and in place of a result that there is not. */
const valueIn = (text) => brief(VALUES.findLast((each) => text?.includes(each)));

const expectedTurn = ({ id, message, status, parts }) => ({
  id,
  message: [message.id, ...briefContent(message.content)],
  status,
  parts: parts.map(
    ({ text, callId, state, told }) => brief(text) ?? [callId, state, state === "ok" && brief(told)],
  ),
});
const actualTurn = ({ id, message, view }) => ({
  id,
  message: [message.id, ...briefContent(message.content)],
  status: view.status,
  parts: view.parts.map(
    ({ text, callId, state, output }) => brief(text) ?? [callId, state, state === "ok" && brief(output)],
  ),
});

/** Returns a history as its messages and, for each call, what the model is told of it. */
function expectedHistory(turns) {
  return turns.flatMap(({ message, parts }) => [
    ["user", ...briefContent(message.content)],
    ...parts.map(({ text, callId, told }) => (text ? ["assistant", brief(text)] : [callId, brief(told)])),
  ]);
}
function actualHistory(items) {
  const resultOf = (callId) => items.find((item) => item.callId === callId && item.output).output;
  // A call that a history has twice is given a suffix, since providers refuse a repeated id.
  const firstId = (callId) => callId.split("_")[0];
  return items
    .filter(({ type }) => type !== "function_call_result")
    .map(({ role, content, callId }) =>
      role ? [role, ...briefContent(content)] : [firstId(callId), valueIn(resultOf(callId).text)],
    );
}

/** One chat on two instances, beside its model. Each action is a method. */
class Trial {
  storage = new Map();
  executed = { real: [], expected: [] };
  inputs = [];
  agent = realAgent(this.executed.real, this.inputs);
  model = modelOfChat(this.executed.expected);
  errors = [];
  instances = [this.open(), this.open()];
  sent = [];
  /** Every approval's id that a page has been shown, oldest first. */
  approvalIds = [];
  story = [];

  constructor(seen) {
    this.seen = seen;
  }

  open() {
    return createChats({
      agent: this.agent,
      storage: this.storage,
      ...ALL,
      onError: (error) => this.errors.push(error),
    });
  }

  idOf(name) {
    if (!name) return undefined;
    const turn = pick(this.model.all, name.age);
    return { turn: turn?.id, message: turn?.message.id }[name.by] ?? "no-such-id";
  }

  messageOf({ knownAge, isSame, content }) {
    const known = knownAge === undefined ? undefined : pick(this.model.all, knownAge)?.message;
    if (!known) return { id: `m${this.sent.length}`, content };
    const canRepeat = isSame && firstWord(known.content) in STEPS;
    return { id: known.id, content: canRepeat ? known.content : content };
  }

  requestOf({ message, decisions, results, after, turnId, lastSeen, replace, requestId }) {
    const browserCalls = this.model.all.flatMap(({ parts }) => parts).filter(({ name }) => name === "locate");
    const decisionOf = ({ age, ...rest }) => ({
      approvalId: pick(this.approvalIds, age) ?? "no-such-id",
      ...rest,
    });
    const resultOf = ({ age, field, value }) => ({
      callId: pick(browserCalls, age)?.callId ?? "no-such-id",
      [field]: value,
    });
    const distinct = (items, key) => items && [...new Map(items.map((item) => [item[key], item])).values()];
    return {
      message: message && this.messageOf(message),
      decisions: distinct(decisions?.map(decisionOf), "approvalId"),
      results: distinct(results?.map(resultOf), "callId"),
      after: after?.map((name) => this.idOf(name)),
      turnId: this.idOf(turnId),
      lastSeen: this.idOf(lastSeen),
      replace,
      requestId,
    };
  }

  send(chats, drawn) {
    return this.post(chats, this.requestOf(drawn));
  }

  repeat(chats, { age }) {
    return this.sent.length > 0 && this.post(chats, pick(this.sent, age));
  }

  async post(chats, request) {
    this.sent.push(request);
    this.story.push(`send ${briefly(request)}`);
    const requestsBefore = this.inputs.length;
    const isLeavingPause = this.model.waiting.length > 0;
    const { refusal, runs } = this.model.send(request);
    const actual = await chats.send("c", request).then(collect, (error) => error);
    expect(actual.code ?? actual.message, "the refusal").to.equal(refusal);
    if (!runs) expect(this.inputs, "the model's requests").to.have.length(requestsBefore);
    else if (request.message) {
      const earlier = expectedHistory(this.model.branch.slice(0, -1));
      const given = actualHistory(this.inputs.at(-1)).slice(0, earlier.length + 1);
      expect(given, "the model's input").to.deep.equal([
        ...earlier,
        ["user", ...briefContent(request.message.content)],
      ]);
    }

    const kind = request.message ? "message" : "answers";
    this.seen.add(`${kind}: ${refusal ?? (runs ? "run" : "repeat")}`);
    if (runs && request.message && request.replace && request.results && isLeavingPause) {
      this.seen.add("a pause left by an edit with results");
    }
  }

  async cancel(chats, drawn) {
    const turnId = this.idOf(drawn.turnId);
    this.story.push(`cancel ${turnId}`);
    const expected = this.model.cancel(turnId);
    expect(await chats.cancel("c", { turnId }), "what cancel says").to.equal(expected);
    this.seen.add(`cancel: ${expected}`);
  }

  async append(chats, { text }) {
    this.story.push(`append ${brief(text)}`);
    const { refusal } = this.model.append(`import ${text}`, text);
    const error = await chats
      .append("c", [{ role: "user", content: `import ${text}` }, message(text)])
      .catch((error) => error);
    expect(error?.code ?? error, "the refusal").to.equal(refusal);
    this.seen.add(`append: ${refusal ?? "done"}`);
  }

  async delete(chats, { isMeant }) {
    if (!isMeant) return;
    this.story.push("delete");
    this.model.delete();
    await chats.delete("c");
    expect([...this.storage.keys()]).to.deep.equal([]);
  }

  /** Gives the model the ids that the library chooses at random. */
  async learnIds(chats) {
    const { latest } = this.model;
    const [actual] = await chats.turns("c", { limit: 1 });
    if (!latest || !actual) return;
    latest.id ??= actual.id;
    latest.message.id ??= actual.message.id;
    for (const call of this.model.waiting.filter(({ state }) => state === "awaiting_approval")) {
      call.approvalId = actual.view.parts.find(({ callId }) => callId === call.callId)?.approvalId;
      if (!this.approvalIds.includes(call.approvalId)) this.approvalIds.push(call.approvalId);
    }
    this.story.push(`  the latest turn is ${latest.id}, waiting for ${briefly(this.model.waiting)}`);
  }

  async compare(chats) {
    const { branch } = this.model;
    expect((await chats.turns("c")).map(actualTurn), "turns").to.deep.equal(branch.map(expectedTurn));
    expect(actualHistory(await chats.history("c")), "history").to.deep.equal(expectedHistory(branch));
    expect(this.executed.real.toSorted(), "the calls that ran").to.deep.equal(
      this.executed.expected.toSorted(),
    );
    expect(this.errors).to.deep.equal([]);
  }

  async play(drawnActions) {
    for (const drawn of drawnActions) {
      const chats = this.instances[drawn.instance];
      await this[drawn.type](chats, drawn);
      await this.learnIds(chats);
      await this.compare(chats);
    }
    // The other instance has missed the latest actions, and a new one has seen none.
    for (const chats of [...this.instances, this.open()]) {
      await this.compare(chats);
      const all = await chats.turns("c", { all: true });
      expect(all.map(actualTurn), "all turns").to.deep.equal(this.model.all.map(expectedTurn));
    }
  }
}

describe("a chat that is sent requests at random", () => {
  it("has the turns and the history of its plain model, on every instance", async () => {
    const seen = new Set();
    const property = fc.asyncProperty(fc.array(actions, { maxLength: 24, size: "max" }), async (drawn) => {
      const trial = new Trial(seen);
      try {
        await trial.play(drawn);
      } catch (error) {
        const values = `actual ${briefly(error.actual)}\nexpected ${briefly(error.expected)}`;
        throw new Error(`${trial.story.join("\n")}\n${values}`, { cause: error });
      }
    });
    const details = await fc.check(property, {
      seed: Number(process.env.PROPERTY_SEED ?? 1),
      numRuns: Number(process.env.PROPERTY_RUNS ?? 60),
      endOnFailure: !process.env.PROPERTY_SHRINK,
    });
    // fast-check's own report would print each large value in full.
    if (details.failed) throw details.errorInstance;

    expect([...seen], "the cases that were drawn").to.include.members([
      ...["run", "repeat", "chat_changed", "invalid_request"].map((outcome) => `message: ${outcome}`),
      ...["run", "repeat", "chat_changed", "not_awaited"].map((outcome) => `answers: ${outcome}`),
      "cancel: true",
      "cancel: false",
      "append: done",
      "append: turn_paused",
      "a pause left by an edit with results",
    ]);
  }).timeout(600_000);
});
