import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { run } from "@openai/agents";
import express from "express";
import { sendNdjson } from "run-output-stream";
import { z } from "zod";

const MAX_CHATS = 1000;
const Message = z.object({ text: z.string().trim().min(1).max(4000) });
const Decision = z.object({ turnId: z.string(), callId: z.string(), approve: z.boolean() });

/** The chat's routes. Chats live in memory, and whoever knows a chat's id may use it: add your own sign-in. */
export function createChatApp(agent, { onError } = {}) {
  /** By id: the history, the paused run if there is one, and the turn in flight. */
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

  app.post("/chats/:id/messages", async (req, res) => {
    const { text } = parse(Message, req.body);
    const chat = chats.get(req.params.id) ?? { history: [] };
    if (chat.busy) throw refusal(409, "The last message is still being answered.");
    // A Map keeps its order, so the chat that has been idle longest is the first to go.
    chats.delete(req.params.id);
    chats.set(req.params.id, chat);
    if (chats.size > MAX_CHATS) chats.delete(chats.keys().next().value);
    await takeTurn(chat, [...chat.history, { role: "user", content: text }], res);
  });

  app.post("/chats/:id/decisions", async (req, res) => {
    const { turnId, callId, approve } = parse(Decision, req.body);
    const chat = chats.get(req.params.id);
    const paused = chat?.paused?.turnId === turnId ? chat.paused : undefined;
    const request = paused?.interruptions.find(({ rawItem }) => rawItem.callId === callId);
    if (!request) throw refusal(409, "That call is not waiting for a decision.");
    if (approve) paused.state.approve(request);
    else paused.state.reject(request);
    await takeTurn(chat, paused.state, res);
  });

  app.use((error, _req, res, next) => {
    if (error.status >= 400 && error.status < 500) res.status(error.status).json({ error: error.message });
    else next(error);
  });

  async function takeTurn(chat, input, res) {
    // Taken before the first await, so that a double click finds no paused run to resume again.
    chat.paused = undefined;
    chat.busy = true;
    const streamed = await run(agent, input, { stream: true }).catch((error) => {
      chat.busy = false;
      throw error;
    });

    const turnId = randomUUID();
    res.setHeader("Turn-Id", turnId);
    await sendNdjson(streamed, res, {
      emitAgentUpdates: true,
      emitToolCalls: true,
      emitToolOutputs: true,
      emitReasoning: true,
      emitMessageStarts: true,
      onError,
      onEnd({ event, error }) {
        // Saved after a stop or a failure too, or the model would not know of a tool that has already run.
        // What a guardrail has blocked stays out.
        if (!error?.name.includes("Tripwire")) chat.history = streamed.history;
        if (event?.interruptions.length)
          chat.paused = { turnId, state: streamed.state, interruptions: event.interruptions };
        chat.busy = false;
      },
    });
  }

  return app;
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
