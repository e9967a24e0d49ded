import { Agent, run } from "@openai/agents";
import { createRunStore } from "run-output-stream";
import { createChats } from "run-output-stream/chat";
import { cpuRatios, discard, done, nextTurn } from "./harness.js";

const [CHATS, DELTAS, ROUNDS] = [50, 50, 9];
const QUESTION = "Where is my order, and when will it arrive?";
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

/** A chat's turn against a stored run with the same history, and what the chat has stored by then. */
export async function chats() {
  const agent = new Agent({ name: "Bench", model: { getStreamedResponse } });
  const say = async (each) =>
    discard(await each.send("c", { message: { id: crypto.randomUUID(), content: QUESTION } }));
  const atOnce = (job) => () => Promise.all(Array.from({ length: CHATS }, job));
  const [storage, rows] = [new Map(), []];
  const growing = createChats({ agent, storage });
  for (let turn = 1; turn <= 200; turn++) {
    if (turn === 1 || turn === 200) {
      const question = { type: "message", role: "user", content: QUESTION };
      const history = [
        ...Array(turn - 1)
          .fill([question, ANSWER])
          .flat()
          .map((item) => ({ ...item })),
        question,
      ];
      const stored = atOnce(async () =>
        discard(await createRunStore().start(() => run(agent, history, { stream: true }))),
      );
      const chat = atOnce(() => say(createChats({ agent, storage: new Map(storage) })));
      const { baselineMs, ratios } = await cpuRatios({ chat }, stored, ROUNDS);
      rows.push([
        `a chat's turn ${turn}`,
        `${ratios.chat.toFixed(2)} × a stored run's ${(baselineMs / CHATS).toFixed(2)} ms`,
      ]);
    }
    await say(growing);
    if (turn === 20 || turn === 200)
      rows.push([`stored after ${turn} turns`, `${Buffer.byteLength([...storage].flat().join(""))} bytes`]);
  }
  return rows;
}
