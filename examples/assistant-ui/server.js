// The server of a chat on assistant-ui. docs/connect-assistant-ui.md has the commands that run it.
import { Agent, tool } from "@openai/agents";
import express from "express";
import { sendRefusal, sendSse } from "run-output-stream";
import { readUiMessageRequest, toUiMessages, uiMessages } from "run-output-stream/ai-sdk";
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
app.get("/", (_req, res) => res.send('<!doctype html><body><script type="module" src="/page.js"></script>'));

app.get("/api/chat/:id", async (req, res) => res.json(toUiMessages(await chats.turns(req.params.id))));
app.post("/api/chat/:id", async (req, res) => {
  // With `branches`, the message follows the branch that the page shows.
  const request = readUiMessageRequest(req.body, { branches: true });
  const run = await chats.send(req.params.id, request);
  const protocol = uiMessages({ ...request, sendFilenames: true });
  // The Stop button only drops the connection.
  await sendSse(run, res, { protocol, cancelOnDisconnect: true });
});

app.use(sendRefusal).listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
