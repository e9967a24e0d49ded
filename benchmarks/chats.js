import { Agent, run } from "@openai/agents";
import { createRunStore } from "run-output-stream";
import { createChats } from "run-output-stream/chat";
import { cpuMedians, cpuRatios, discard, done, nextTurn } from "./harness.js";

const DELTAS = 50;
const ROUNDS = 9;
const WINDOW = 10;
const LEAD = (ROUNDS + 1) / 2;
const QUESTION = { type: "message", role: "user", content: "Where is my order, and when will it arrive?" };
const ANSWER = {
  type: "message",
  role: "assistant",
  status: "completed",
  content: [{ type: "output_text", text: " word".repeat(DELTAS) }],
};

async function* getStreamedResponse() {
  for (let index = 0; index < DELTAS; index++)
    yield await nextTurn().then(() => ({ type: "output_text_delta", delta: " word" }));
  yield done([ANSWER]);
}

const agent = new Agent({ name: "Bench", model: { getStreamedResponse } });
const say = async (each) =>
  discard(await each.send("c", { message: { id: crypto.randomUUID(), content: QUESTION.content } }));
const atOnce = (count, job) => () => Promise.all(Array.from({ length: count }, job));

/** Returns chats on a Map that begins as `base`. Nothing is copied, since that would be timed too. */
function chatsOn(base, options) {
  const storage = new Map();
  storage.get = (key) => Map.prototype.get.call(storage, key) ?? base.get(key);
  return createChats({ agent, storage, ...options });
}

/** Plays one chat, and returns its storage as it was before each of these turns. */
async function storagesBefore(turns) {
  const [storage, copies] = [new Map(), {}];
  const growing = createChats({ agent, storage, maxHistoryTurns: 0 });
  for (let turn = 1; turn <= Math.max(...turns); turn++) {
    if (turns.includes(turn)) copies[turn] = new Map(storage);
    await say(growing);
  }
  return copies;
}

/** @param before the storages before each turn. */
async function againstStoredRun(turn, before, count) {
  const earlier = Array.from({ length: turn - 1 }, () => [{ ...QUESTION }, { ...ANSWER }]);
  const history = [...earlier.flat(), QUESTION];
  const stored = atOnce(count, async () =>
    discard(await createRunStore().start(() => run(agent, history, { stream: true }))),
  );
  const jobs = { "as an instance's first": atOnce(count, () => say(chatsOn(before[turn]))) };
  if (turn > LEAD) {
    // These chats grow by a turn in each round, and the round in the middle has this turn.
    const instances = Array.from({ length: count }, () => chatsOn(before[turn - LEAD]));
    jobs["on the instance that had the turn before"] = () => Promise.all(instances.map(say));
  }
  const { baselineMs, ratios } = await cpuRatios(jobs, stored, ROUNDS);
  return Object.entries(ratios).map(([how, ratio]) => [
    `a chat's turn ${turn}, ${how}`,
    `${ratio.toFixed(2)} × a stored run's ${(baselineMs / count).toFixed(2)} ms`,
  ]);
}

/** The CPU time of a chat on a Map. */
export async function chats() {
  const before = await storagesBefore([1, 20, 200 - LEAD, 200, 2000 - LEAD, 2000]);
  const rows = [
    ...(await againstStoredRun(1, before, 50)),
    ...(await againstStoredRun(200, before, 10)),
    ...(await againstStoredRun(2000, before, 1)),
  ];

  const build = (turn) => [turn, atOnce(4000 / turn, () => chatsOn(before[turn]).history("c"))];
  const builds = await cpuMedians(Object.fromEntries([20, 200, 2000].map(build)), ROUNDS);
  const perTurn = Object.entries(builds).map(([turn, ms]) => ((ms * turn) / 4 / (turn - 1)).toFixed(1));
  rows.push([
    "building the history before turn 20, 200, 2000",
    `${perTurn.join(", ")} µs for each turn in it`,
  ]);

  const windowed = (turn) => atOnce(50, () => say(chatsOn(before[turn], { maxHistoryTurns: WINDOW })));
  const { baselineMs, ratios } = await cpuRatios({ late: windowed(2000) }, windowed(20), ROUNDS);
  rows.push([
    `turn 2000 with maxHistoryTurns: ${WINDOW}`,
    `${ratios.late.toFixed(2)} × turn 20's ${(baselineMs / 50).toFixed(2)} ms`,
  ]);

  for (const turn of [20, 200])
    rows.push([
      `in a Map before turn ${turn}`,
      `${Buffer.byteLength([...before[turn]].flat().join(""))} bytes`,
    ]);
  return rows;
}
