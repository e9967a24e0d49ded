import { Agent, handoff } from "@openai/agents";
import { removeAllTools } from "@openai/agents-core/extensions";
import { expect } from "chai";
import fc from "fast-check";
import * as chat from "run-output-stream/chat";
import { z } from "zod";
import { collect } from "../support/observe.js";
import { captureConsole } from "../support/resources.js";
import { makeTool } from "../support/script.js";
import { MAX_BODY, providerNames, strictProvider } from "../support/strict-providers.js";

const { PROPERTY_SEED = 1, PROPERTY_RUNS = 50 } = process.env;
const HALF = "😀"[0];
const HUGE = "x".repeat(MAX_BODY);
const REJECTIONS = [400, 403, 404, 413, 415, 422];
const OUTAGES = [401, 402, 408, 429, 502, 503, 529];

/** Each message and each tool's output has a mark, such as `<7>`, and each call a number, to find it by in a request. */
const marksIn = (text) => text.replaceAll(/"n\\?":(\d+)/g, "<$1>").match(/<\d+>/g) ?? [];
const withFile = (text, part) => [{ type: "input_text", text }, part];
const MESSAGES = {
  plain: (mark) => mark,
  paste: (mark) => mark + HUGE,
  halfEmoji: (mark) => mark + HALF,
  onlyPdf: () =>
    withFile("", { type: "input_file", file: "data:application/pdf;base64,AAAA", filename: "a.pdf" }),
  zip: (mark) =>
    withFile(mark, { type: "input_file", file: "data:application/zip;base64,AAAA", filename: "a.zip" }),
  tiff: (mark) => withFile(mark, { type: "input_image", image: "data:image/tiff;base64,AAAA" }),
};

const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const rarely = weighted([5, fc.constant(false)], [1, fc.constant(true)]);
const toolName = weighted(
  [6, fc.constantFrom("look", "pay", "locate")],
  [4, fc.constantFrom("huge", "blank", "half", "throws", "stops")],
  [
    2,
    fc.constantFrom(
      "transfer_to_Orders",
      "transfer_to_Forgetful",
      "transfer_to_Brief",
      "transfer_to_Discreet",
    ),
  ],
  [1, fc.constant("multi_tool_use.parallel")],
);
const reply = fc.record({
  reasons: fc.boolean(),
  text: fc.constantFrom("Done.", "", "\n\n", `Cut ${HALF}`),
  tools: weighted([1, fc.constant([])], [3, fc.array(toolName, { minLength: 1, maxLength: 3 })]),
  cut: rarely,
  halfInArguments: rarely,
  // Some servers count their calls from 0 in every response.
  reusesIds: rarely,
});
const share = fc.constantFrom(1, 0.7, 0.4, 0);
const answer = weighted(
  [9, fc.record({ reply })],
  [1, fc.record({ reply, share })],
  [1, fc.record({ reply, share, stops: fc.constant(true) })],
  [2, fc.record({ status: fc.constantFrom(...OUTAGES) })],
  [1, fc.record({ status: fc.constantFrom(...REJECTIONS) })],
  [1, fc.constantFrom({ status: 500 }, { status: 409 }, { offline: true })],
);
/** What the user does next, and how the provider answers the requests that follow. */
const move = fc.record({
  message: weighted([2, fc.constant("plain")], [1, fc.constantFrom(...Object.keys(MESSAGES))]),
  instead: fc.constantFrom(undefined, undefined, "regenerate"),
  atPause: fc.constantFrom("approve", "approve", "reject", "answerOne", "leave"),
  answers: fc.array(answer, { maxLength: 4, size: "max" }),
});

/** A chat on a real adapter, with tools of every kind and four specialists. */
function openChat(providerName) {
  let count = 0;
  const state = { answers: [], marks: [], ran: [], stopping: [], errors: [], runs: [] };
  const newMark = () => state.marks[state.marks.push(`<${++count}>`) - 1];
  const stop = () => state.stopping.push(chats.cancel("c"));
  const { model, requests } = strictProvider(providerName, () => {
    const { reply, stops, ...rest } = state.answers.shift() ?? { reply: { text: "Done.", tools: [] } };
    return { ...rest, reply: reply && toReply(reply, () => ++count), stall: stops && stop };
  });
  const counted = (name, execute, options) =>
    makeTool(name, ({ n }, _context, { signal }) => state.ran.push(n) && execute(signal), options);
  const tools = [
    counted("look", newMark),
    counted("pay", newMark, { needsApproval: true }),
    counted("huge", () => newMark() + HUGE),
    counted("blank", () => " "),
    counted("half", () => newMark() + HALF),
    counted("throws", () => Promise.reject(new Error("It broke."))),
    counted(
      "stops",
      (signal) =>
        new Promise((_, reject) => {
          if (signal.aborted) reject(signal.reason);
          signal.addEventListener("abort", () => reject(signal.reason));
          setImmediate(stop);
        }),
    ),
    chat.browserTool({ name: "locate", description: "Locates.", parameters: z.object({ n: z.number() }) }),
  ];
  const specialist = (name, inputFilter) => handoff(new Agent({ name, model, tools }), { inputFilter });
  const lastMessageOnly = (data) => ({
    ...data,
    inputHistory: data.inputHistory.filter(({ role }) => role === "user").slice(-1),
    preHandoffItems: [],
  });
  const handoffs = [
    specialist("Orders"),
    specialist("Forgetful", removeAllTools),
    specialist("Brief", lastMessageOnly),
    specialist("Discreet", (data) => ({ ...data, preHandoffItems: [], newItems: [] })),
  ];
  const agent = new Agent({ name: "Desk", model, tools, handoffs });
  const chats = chat.createChats({
    agent,
    storage: new Map(),
    emitToolCalls: true,
    onError: (error) => state.errors.push(error),
  });

  /** Resolves with the last record of the answer. */
  async function send(request, answers = []) {
    state.answers = [...answers];
    const before = requests.length;
    const records = await collect(await chats.send("c", request));
    await new Promise(setImmediate);
    await Promise.all(state.stopping.splice(0));
    state.runs.push(requests.slice(before));
    return records.at(-1);
  }
  function newMessage(kind) {
    return { id: `m${++count}`, content: MESSAGES[kind](kind === "onlyPdf" || newMark()) };
  }
  return { state, requests, send, newMessage, newMark };
}

function toReply({ reasons, text, tools, cut, halfInArguments, reusesIds }, nextNumber) {
  const calls = tools.map((name, index) => {
    const n = nextNumber();
    const args = JSON.stringify({ n, ...(halfInArguments && { note: HALF }) });
    const isCut = cut && index === tools.length - 1;
    return { n, name, id: `call_${reusesIds ? index : `n${n}`}`, args: isCut ? args.slice(0, -1) : args };
  });
  const n = nextNumber();
  return { n, reasoning: reasons ? `Thought ${n}.` : undefined, text, calls, cut };
}

/** The request with which a user answers the calls that wait. */
function answerPause(waiting, how, newMark) {
  const calls = how === "answerOne" ? waiting.slice(0, 1) : waiting;
  const approved = how !== "reject";
  const decisions = calls.flatMap(({ approvalId }) => (approvalId ? { approvalId, approved } : []));
  const results = calls.flatMap(({ inBrowser, callId }) =>
    inBrowser ? { callId, [approved ? "output" : "error"]: newMark() } : [],
  );
  return { ...(decisions.length > 0 && { decisions }), ...(results.length > 0 && { results }) };
}

/** The marks that two runs had in a first request that failed, and not in the first request that the provider took. */
function withEvidenceTwice(runs) {
  const evidence = runs.flatMap((requests) => {
    const taken = requests.find(({ end }) => end === "answered") ?? requests.at(-1);
    if (!["answered", "cut", "stalled"].includes(taken?.end)) return [];
    const kept = marksIn(taken.text);
    return [...new Set(marksIn(requests[0].text))].filter((mark) => !kept.includes(mark));
  });
  return evidence.filter((mark, index) => evidence.indexOf(mark) < index);
}

/** One later try does without all earlier reasoning on purpose, in case the provider no longer knows it. */
function brokenRules(request, index, requests) {
  const isLaterTry = index > 0 && requests[index - 1].end !== "answered";
  return request.broken.filter(
    (rule) => !isLaterTry || rule !== "the last calls without their thinking block",
  );
}

async function play(providerName, moves) {
  const { state, requests, send, newMessage, newMark } = openChat(providerName);
  let [message, last] = [];
  for (const { message: kind, instead, atPause, answers } of moves) {
    if (last?.interruptions?.length > 0 && atPause !== "leave")
      last = await send(answerPause(last.interruptions, atPause, newMark), answers);
    else if (message && instead) last = await send({ message, replace: true }, answers);
    else {
      message = newMessage(kind);
      last = await send({ message }, answers);
    }
  }
  const endings = [];
  do endings.push((await send({ message: newMessage("plain") })).type);
  while (state.runs.at(-1).length > 1 && endings.length < 10);

  const story = `${state.runs.map((run) => run.map(({ end }) => end)).join(" | ")}\n${state.errors.join("\n")}\n`;
  const brief = ({ text = "" } = {}) => story + text.replaceAll(HUGE, "HUGE").replace(/"tools":\[.*/, "");
  for (const run of state.runs)
    for (const [index, request] of run.entries())
      expect(brokenRules(request, index, run), brief(request)).to.deep.equal([]);
  const final = requests.at(-1);
  expect([...new Set(endings)], `the plain messages' endings: ${brief(final)}`).to.deep.equal(["completed"]);
  expect(state.runs.at(-1), `the last turn's requests: ${brief(final)}`).to.have.length(1);
  expect(state.ran, "the calls that ran").to.deep.equal([...new Set(state.ran)]);
  const known = [...marksIn(final.text), ...withEvidenceTwice(state.runs)];
  const lost = [...state.marks, ...state.ran.map((n) => `<${n}>`)].filter((mark) => !known.includes(mark));
  expect(lost, `lost messages, calls and results: ${brief(final)}`).to.deep.equal([]);
}

describe("a chat with failures, Stops, pauses, regenerates and handoffs", () => {
  for (const name of providerNames) {
    it(`keeps to the rules of ${name}, loses nothing to an outage, and goes on`, async () => {
      captureConsole();
      const chats = fc.array(move, { minLength: 1, maxLength: 6, size: "max" });
      await fc.assert(
        fc.asyncProperty(chats, (moves) => play(name, moves)),
        { seed: Number(PROPERTY_SEED), numRuns: Number(PROPERTY_RUNS) },
      );
    }).timeout(600_000);
  }
});

describe("a chat keeps to every provider's rules, and goes on,", () => {
  const calls = (tools, more) => ({ reply: { text: "", tools, ...more } });
  const moves = (...lists) => lists.map((answers) => ({ message: "plain", atPause: "approve", answers }));
  const reusing = { reasons: true, reusesIds: true };
  const chats = {
    "after an outage that follows a filtered handoff": moves([
      calls(["transfer_to_Forgetful"]),
      { status: 503 },
    ]),
    "after a filtered handoff that comes before an approval": moves(
      [calls(["transfer_to_Forgetful", "pay"])],
      [],
    ),
    "after a filter takes the calls from before a pause": moves(
      [calls(["pay", "transfer_to_Brief"])],
      [{ status: 400 }],
    ),
    "after a filter hides a huge output from the specialist": moves([
      calls(["huge", "transfer_to_Forgetful"]),
    ]),
    "after a filter hides a huge output whose call's id an earlier call has": moves(
      [calls(["look", "look"], reusing)],
      [calls(["huge", "transfer_to_Discreet"], reusing)],
    ),
    "after each kind of outage, twice in a row": moves(
      [calls(["look"]), { offline: true }],
      [{ offline: true }],
      ...OUTAGES.flatMap((status) => [[{ status }], [{ status }]]),
    ),
    "after a response with only reasoning": moves([calls([], { reasons: true }), calls(["look"])]),
    "after a response that uses an approved call's id again": moves(
      [calls(["pay", "pay"], reusing)],
      [calls(["look", "transfer_to_Orders"], reusing)],
    ),
  };
  for (const [when, played] of Object.entries(chats)) {
    it(when, async () => {
      captureConsole();
      for (const name of providerNames) await play(name, played);
    });
  }
});
