import { createServer } from "node:http";
import express from "express";
import { sendSse } from "run-output-stream";
import { agUi, readAgUiRequest } from "run-output-stream/ag-ui";
import { readUiMessageRequest, toUiMessages, uiMessages } from "run-output-stream/ai-sdk";
import { createChats } from "run-output-stream/chat";
import { ALL, collect } from "./observe.js";
import { listen } from "./resources.js";
import { makeStrictAgent, makeTool } from "./script.js";

/** Restates a model's input in a few words for each item. */
export const said = (input) =>
  input.map(({ type, role, content, name, output }) => {
    if (type === "function_call") return `call ${name}`;
    if (type === "function_call_result") return `result ${output.text}`;
    return role ? `${role} ${content[0].text ?? content}` : type;
  });

export const text = (content, id = content) => ({ message: { id, content } });

export const decide = (records, approved) => ({
  decisions: records.at(-1).interruptions.map(({ approvalId }) => ({ approvalId, approved })),
});

/** Returns chats on a scripted agent, with short ways to use the chat "c". */
export function openChats(scripts, config, options) {
  const agent = makeStrictAgent(scripts, config);
  const storage = options?.storage ?? new Map();
  const chats = createChats({ agent, storage, ...ALL, onError() {}, ...options });
  return {
    ...{ agent, storage, chats },
    play: async (request, runOptions) => collect(await chats.send("c", request, runOptions)),
    /** What the model was given in its latest request. */
    input: () => said(agent.model.requests.at(-1).input),
    shown: async () =>
      (await chats.turns("c")).map(({ message, view }) => [
        message.content,
        view.status,
        ...view.parts.map((part) => part.text ?? `${part.name} ${part.state}`),
      ]),
  };
}

/** Serves the four routes of `useChat` under /ui, and AG-UI at /ag. */
export function serveChats(chats) {
  const app = express()
    .use(express.json())
    .post("/ui", async (req, res) => {
      const request = readUiMessageRequest(req.body);
      await sendSse(await chats.send(request.chatId, request), res, { protocol: uiMessages(request) });
    })
    .get("/ui/:id/stream", async (req, res) =>
      sendSse(await chats.follow(req.params.id), res, { protocol: uiMessages() }),
    )
    .get("/ui/:id", async (req, res) => res.json(toUiMessages(await chats.turns(req.params.id))))
    .post("/ag", async (req, res) => {
      const request = readAgUiRequest(req.body);
      await sendSse(await chats.send(request.chatId, request), res, { protocol: agUi(request) });
    });
  return listen(createServer(app.set("env", "test")));
}

/** An error as a provider's client throws it. */
export const httpError = (status) => Object.assign(new Error(`Status ${status}`), { status });

/** A tool that needs approval. */
export const asks = (name = "pay", execute = () => "paid") =>
  makeTool(name, execute, { needsApproval: true });

/** A guardrail that trips on a word in the input or in the output, while `isOn()`. */
export const blocks = (word, isOn = () => true) => [
  {
    name: "no",
    execute: async ({ input, agentOutput }) => ({
      tripwireTriggered: isOn() && JSON.stringify(agentOutput ?? input).includes(word),
    }),
    runInParallel: false,
  },
];
