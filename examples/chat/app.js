import { fileURLToPath } from "node:url";
import { run } from "@openai/agents";
import express from "express";
import { createRunStore, sendNdjson } from "run-output-stream";
import { reduceRun } from "run-output-stream/client";
import { z } from "zod";

const MAX_CHATS = 1000;
const Message = z.object({
  text: z.string().trim().min(1).max(4000, "A message can have at most 4,000 characters."),
  /** How many turns the page knows of, so that a message is neither sent twice nor into a forgotten chat. */
  seen: z.int(),
});
const Decision = z.object({ runId: z.string(), callId: z.string(), approve: z.boolean() });
const EVENTS = {
  emitAgentUpdates: true,
  emitToolCalls: true,
  emitToolOutputs: true,
  emitToolProgress: true,
  emitReasoning: true,
  emitMessageStarts: true,
  emitCitations: true,
};

/** The chat's routes. Chats live in memory, and whoever knows a chat's id may use it: add your own sign-in. */
export function createChatApp(agent, { onError } = {}) {
  const store = createRunStore();
  /**
   * By id: `history` for the model, `turns` for the page, and the `paused` run if there is one.
   * A turn has the user's `text`, the `view` of its ended runs, its latest `runId`, and whether that is `live`.
   */
  const chats = new Map();
  const app = express();

  app.use((req, _res, next) => {
    // Keeps out a foreign page whose domain resolves to this machine.
    next(
      ["127.0.0.1", "localhost"].includes(req.hostname) ? undefined : refusal(403, "Open this on localhost."),
    );
  });
  app.use(express.static(fileURLToPath(new URL("public", import.meta.url))));
  app.use(
    "/client",
    express.static(fileURLToPath(new URL(".", import.meta.resolve("run-output-stream/client")))),
  );
  app.use(express.json());

  app.get("/chats/:id", (req, res) =>
    res.set("Cache-Control", "no-store").json(chats.get(req.params.id)?.turns ?? []),
  );

  app.post("/chats/:id/messages", async (req, res) => {
    const { text, seen } = parse(Message, req.body);
    const chat = chats.get(req.params.id) ?? { history: [], turns: [] };
    if (seen > chat.turns.length)
      throw refusal(409, "The server has forgotten this chat. Send again to start anew.");
    if (seen < chat.turns.length) throw refusal(409, "This chat has had another message meanwhile.");
    if (chat.turns.at(-1)?.live) throw refusal(409, "The last message is still being answered.");
    // A Map keeps its order, so the chat that has been idle longest is the first to go.
    chats.delete(req.params.id);
    chats.set(req.params.id, chat);
    if (chats.size > MAX_CHATS) chats.delete(chats.keys().next().value);
    chat.turns.push({ text });
    await sendNdjson(await startRun(chat, [...chat.history, { role: "user", content: text }]), res);
  });

  app.post("/chats/:id/decisions", async (req, res) => {
    const { runId, callId, approve } = parse(Decision, req.body);
    const chat = chats.get(req.params.id);
    if (!chat) throw refusal(404, "The server has forgotten this chat. Ask again in a new message.");
    const paused = chat.turns.at(-1).runId === runId ? chat.paused : undefined;
    const request = paused?.interruptions.find(({ rawItem }) => rawItem.callId === callId);
    if (!request) throw refusal(409, "That call is not waiting for a decision.");
    if (approve) paused.state.approve(request);
    else paused.state.reject(request);
    await sendNdjson(await startRun(chat, paused.state), res);
  });

  app
    .route("/chats/:id/runs/:runId")
    .all((req, _res, next) => {
      // The store lets anyone follow or cancel a run, so check that it is this chat's.
      const isOwn = chats.get(req.params.id)?.turns.some(({ runId }) => runId === req.params.runId);
      next(isOwn ? undefined : refusal(404, "There is no such run."));
    })
    .get(async (req, res) => {
      const after = parse(z.coerce.number().int().min(0), req.query.after ?? 0);
      const stored = await store.follow(req.params.runId, { after });
      if (!stored) throw refusal(404, "That run has expired.");
      await sendNdjson(stored, res);
    })
    .delete(async (req, res) => res.json(await store.cancel(req.params.runId)));

  app.use((error, _req, res, next) => {
    if (error.status >= 400 && error.status < 500) res.status(error.status).json({ error: error.message });
    else next(error);
  });

  async function startRun(chat, input) {
    // Taken before the first await, so that a double click finds no paused run to resume again.
    const turn = Object.assign(chat.turns.at(-1), { live: true, runId: crypto.randomUUID() });
    chat.paused = undefined;
    try {
      const streamed = await run(agent, input, { stream: true });
      const stored = await store.start(streamed, {
        ...EVENTS,
        runId: turn.runId,
        onError,
        onEnd({ history, code, event }) {
          // Saved after a stop or a failure too, or the model would not know of a tool that has already run.
          if (code !== "guardrail_tripped") chat.history = history;
          if (event?.interruptions.length)
            chat.paused = { state: streamed.state, interruptions: event.interruptions };
        },
      });
      void keepView(turn, stored);
      return stored;
    } catch (error) {
      turn.live = false;
      throw error;
    }
  }

  return app;
}

/** The store forgets a run some minutes after its end, so the chat keeps what the page needs to draw it again. */
async function keepView(turn, stored) {
  let { view } = turn;
  for await (const record of stored) view = reduceRun(view, record);
  Object.assign(turn, { view, live: false });
}

function parse(schema, body) {
  if (body === undefined) throw refusal(400, "Send a JSON body with Content-Type: application/json.");
  const { data, error } = schema.safeParse(body);
  if (error)
    throw refusal(
      400,
      error.issues.map(({ path, message }) => `${path.join(".") || "body"}: ${message}`).join("; "),
    );
  return data;
}

function refusal(status, message) {
  return Object.assign(new Error(message), { status });
}
