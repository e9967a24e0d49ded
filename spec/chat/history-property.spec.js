import { expect } from "chai";
import fc from "fast-check";
import {
  badRequest,
  boundThinking,
  FAILURES_OF_ALL,
  FAILURES_OF_LENGTH,
  FAILURES_OF_ONE,
  notFound,
  openProviderChat,
  serverError,
} from "../support/failing-providers.js";
import { captureConsole } from "../support/resources.js";
import { makeTool } from "../support/script.js";
import { providerNames } from "../support/strict-providers.js";

const { PROPERTY_SEED = 1, PROPERTY_RUNS = 20 } = process.env;

/** The provider's context holds this many messages and results, which are all of about one size. */
const CONTEXT = 12;
const PADDING = ".".repeat(1000);
const RULE = "Give no refunds.";

const marksIn = (text) => text.match(/<\w+>/g) ?? [];
const isBad = (mark) => mark.startsWith("<bad");
const failuresOf = (list, provider) => list.filter((row) => row[1] === provider).map((row) => row[2]);
const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));

/** What the user does, and what is wrong with the provider during that turn. */
const moveOn = (provider) =>
  fc.record({
    does: weighted(
      [6, fc.constant("plain")],
      [5, fc.constantFrom("bad", "tool", "bad result", "regenerate", "rule")],
    ),
    trouble: weighted(
      [6, fc.constant({})],
      [
        2,
        fc.record({
          always: fc.constantFrom(serverError, ...failuresOf(FAILURES_OF_ALL, provider)),
          after: fc.nat(1),
        }),
      ],
      [2, fc.record({ atRandom: fc.array(fc.boolean(), { minLength: 6, maxLength: 6 }) })],
      [1, fc.constant({ forgetsState: true })],
    ),
  });

const storyOn = (provider) =>
  fc.record({
    refusal: fc.constantFrom(badRequest, ...failuresOf(FAILURES_OF_ONE, provider)),
    overflow: fc.constantFrom(...failuresOf(FAILURES_OF_LENGTH, provider)),
    moves: fc.array(moveOn(provider), { minLength: 1, maxLength: 16, size: "max" }),
  });

async function play(provider, { refusal, overflow, moves }) {
  /** Every message and result in order, each as `{ mark, id }`, where `id` is its turn's message's. */
  const sent = [];
  let count = 0;
  let [message, nextResult, lastForgotten, hasRule] = [undefined, "good", 0, false];
  /** The requests of each turn, with its message's `id`. */
  const runs = [];
  const malformed = [];
  const newMark = (kind) => `<${kind}${++count}>`;
  const look = makeTool("look", () => {
    sent.push({ mark: newMark(nextResult), id: message.id });
    return sent.at(-1).mark + PADDING;
  });
  const chat = openProviderChat(provider, { thinks: true, agent: { tools: [look] } });
  const bound = boundThinking(chat);

  function whenWell(request) {
    const marks = marksIn(request.text);
    if (provider === "Claude" && bound(request)) return badRequest;
    malformed.push(...request.broken);
    if ([...request.text.matchAll(/"rs_(\d+)"/g)].some(([, n]) => Number(n) <= lastForgotten))
      return notFound;
    if (marks.length > CONTEXT) return overflow;
    return marks.some(isBad) && refusal;
  }

  async function send(request, { always, after, atRandom } = {}) {
    const before = chat.requests.length;
    chat.judge = (each) => {
      const index = chat.requests.length - before - 1;
      if (always && index >= after && (after === 0 || chat.requests[before].n)) return always;
      each.isChance = atRandom?.[index];
      return each.isChance ? serverError : whenWell(each);
    };
    const ruleIsDue = hasRule;
    const [ending, requests] = await chat.send(request);
    runs.push(Object.assign(chat.requests.slice(before), { id: request.message.id }));
    const answer = runs.at(-1).findIndex(({ n }) => n);
    expect(answer < 0 ? requests : answer + 1, "the tries of one turn").to.be.at.most(6);
    for (const { text } of runs.at(-1)) {
      expect(text, "a request without the new message").to.include(request.message.id);
      if (ruleIsDue) expect(text, "a request without the server's rule").to.include(RULE);
    }
    chat.replies.length = 0;
    return ending;
  }

  function say(kind, trouble) {
    const id = newMark(kind);
    message = { id, content: id + PADDING };
    sent.push({ mark: id, id });
    return send({ message }, trouble);
  }

  for (const { does, trouble } of moves) {
    if (trouble.forgetsState) {
      lastForgotten = chat.requests.findLast(({ n }) => n)?.n ?? 0;
      chat.agent = chat.agent.clone({ instructions: `Version ${count}.` });
    }
    nextResult = does === "bad result" ? "bad" : "good";
    if (does === "tool" || does === "bad result") chat.replies.push({ tool: "look" });
    if (does === "rule") {
      await chat.chats.append("c", [{ role: "system", content: RULE }]);
      hasRule = true;
    }
    if (does === "regenerate" && message) await send({ message, replace: true }, trouble);
    else await say(does === "bad" ? "bad" : "good", trouble);
  }

  const describeRequest = ({ text, n, isChance }) =>
    `${n ? "ok" : isChance ? "chance" : "no"} ${marksIn(text).join("")}`;
  const story = () => `\n${runs.map((run) => run.map(describeRequest).join("\n    ")).join("\n")}\n`;
  expect(await say("good"), `the first plain message${story()}`).to.equal("completed");
  expect(await say("good"), `the second plain message${story()}`).to.equal("completed");
  expect(malformed, `the rules that requests broke${story()}`).to.deep.equal([]);
  expect(look.runs, "the tool's runs").to.equal(sent.filter(({ mark, id }) => mark !== id).length);

  const given = marksIn(chat.requests.at(-1).text);
  const missing = sent.filter(({ mark }) => !given.includes(mark));
  expect(await chat.leftOut(), `the marked turns${story()}`).to.have.members([
    ...new Set(missing.map(({ id }) => id)),
  ]);
  const excused = excusedMarks(runs, sent);
  const lost = missing.map(({ mark }) => mark).filter((mark) => !isBad(mark) && !excused.has(mark));
  expect(lost, `what the model lacks without cause${story()}`).to.deep.equal([]);
}

/** Returns the good messages and results that the model may lack in the end. */
function excusedMarks(runs, sent) {
  const requests = runs.flat();
  const excused = new Set();
  // What does not fit. A chat cannot know the limit, so it must keep only the newest third of the context.
  if (requests.some(({ text }) => marksIn(text).length > CONTEXT)) {
    const good = sent.map(({ mark }) => mark).filter((mark) => !isBad(mark));
    for (const mark of good.slice(0, -CONTEXT / 3)) excused.add(mark);
  }
  const accepted = new Set();
  const byChance = [];
  for (const run of runs) {
    const answer = run.findIndex(({ n }) => n);
    // A regenerate makes its message and results new again.
    for (const { mark, id } of sent) if (id === run.id) accepted.delete(mark);
    for (const { text } of run.filter(({ n }) => n)) for (const mark of marksIn(text)) accepted.add(mark);
    if (answer < 1) continue;
    const kept = marksIn(run[answer].text);
    const contrast = marksIn(run[answer - 1].text).filter((mark) => !kept.includes(mark));
    const unaccepted = contrast.filter((mark) => !accepted.has(mark));
    // What failed together with bad content, or what the provider's limit or chance had the same effect on twice.
    const isTooLong = marksIn(run[answer - 1].text).length > CONTEXT;
    for (const mark of unaccepted)
      if (unaccepted.some(isBad) || isTooLong || byChance.includes(mark)) excused.add(mark);
    // A turn that is still looking for a second cause does without every unaccepted part, but only in that turn.
    if (run === runs.at(-1) && answer > 1)
      for (const mark of marksIn(run[0].text)) if (!accepted.has(mark)) excused.add(mark);
    if (run[answer - 1].isChance) byChance.push(...unaccepted);
  }
  return excused;
}

describe("a chat with bad content, outages, chance failures, lost state and a context limit", () => {
  for (const provider of providerNames) {
    it(`goes on with ${provider}, and loses only what turns marks and the provider would not take`, async () => {
      captureConsole();
      await fc.assert(
        fc.asyncProperty(storyOn(provider), (story) => play(provider, story)),
        {
          seed: Number(PROPERTY_SEED),
          numRuns: Number(PROPERTY_RUNS),
          endOnFailure: Boolean(process.env.FAST),
        },
      );
    }).timeout(600_000);
  }
});
