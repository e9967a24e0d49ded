// The server of a chat on CopilotKit. docs/connect-copilotkit.md has the commands that run it.
import { Agent, tool } from "@openai/agents";
import express from "express";
import { sendRefusal, sendSse } from "run-output-stream";
import { agUi, readAgUiRequest } from "run-output-stream/ag-ui";
import { browserTool, createChats } from "run-output-stream/chat";
import { z } from "zod";

const refund = tool({
  name: "refund",
  description: "Refunds an order.",
  parameters: z.object({ order: z.number(), dollars: z.number() }),
  needsApproval: async (_context, { dollars }) => dollars > 20,
  execute: ({ order }) => {
    if (order !== 1042) throw new Error(`There is no order ${order}.`);
    return "Refunded.";
  },
});
const locate = browserTool({ name: "locate", description: "Finds the user.", parameters: z.object({}) });
const agent = new Agent({ name: "Shop", tools: [refund, locate] });
const chats = createChats({
  agent,
  storage: new Map(),
  emitToolCalls: true,
  emitToolOutputs: true,
  emitFiles: true,
});

const app = express().use(express.json({ limit: "25mb" }), express.static("public"));
const html =
  '<!doctype html><link rel="stylesheet" href="/page.css"><body><script type="module" src="/page.js"></script>';
app.get("/", (_req, res) => res.send(html));

app.get("/copilotkit/info", (_req, res) => res.json({ agents: { default: {} }, telemetryDisabled: true }));
app.post("/copilotkit/agent/default/run", async (req, res) => {
  // With `branches`, an edited message follows the last one that the page has kept.
  const request = readAgUiRequest(req.body, { branches: true });
  await sendSse(await chats.send(request.chatId, request), res, { protocol: agUi(request) });
});
// The page calls this when it opens. It gets the stored chat, and follows an answer that is under way.
app.post("/copilotkit/agent/default/connect", async (req, res) => {
  const { threadId, runId } = req.body;
  const run = await chats.follow(threadId);
  if (!run) return void res.type("text/event-stream").end();
  await sendSse(run, res, { protocol: agUi({ threadId, runId, turns: await chats.turns(threadId) }) });
});
app.post("/copilotkit/agent/default/stop/:id", async (req, res) =>
  res.json(await chats.cancel(req.params.id)),
);

app.use(sendRefusal).listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
