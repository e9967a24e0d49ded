// One instance of a chat server on Redis: chat-server.js <socket> <leaseMs>. It prints its port, and then a line
// for each time that its tool runs. Its model pays once, and otherwise repeats what it was given.
import KeyvRedis from "@keyv/redis";
import { setTracingDisabled } from "@openai/agents";
import express from "express";
import Keyv from "keyv";
import { sendNdjson } from "run-output-stream";
import { createChats } from "run-output-stream/chat";
import { createRedisRunStore } from "run-output-stream/redis";
import { said } from "./chats.js";
import { connectRedis } from "./redis.js";
import { call, makeAgent, makeTool, ScriptModel } from "./script.js";

setTracingDisabled(true);
const [path, leaseMs] = process.argv.slice(2);
const pay = makeTool("pay", ({ hangs }) => console.log("paid") ?? (hangs ? new Promise(() => {}) : "paid"), {
  needsApproval: true,
});
const getStreamedResponse = (request) => {
  const input = said(request.input);
  const script =
    input.length === 1 ? ["Pay?", call("pay", "c1", { hangs: input[0] === "user hang" })] : [input.join("|")];
  return new ScriptModel([script]).getStreamedResponse(request);
};
const chats = createChats({
  agent: makeAgent([], { model: { getStreamedResponse }, tools: [pay] }),
  storage: new Keyv(new KeyvRedis({ socket: { path } }), { throwOnErrors: true }),
  store: createRedisRunStore(await connectRedis(path), { leaseMs: Number(leaseMs) }),
});

const server = express()
  .set("env", "test")
  .post("/", express.json(), async (req, res) => sendNdjson(await chats.send("c", req.body), res))
  .get("/", async (_req, res) => res.json(await chats.turns("c")))
  .listen(0, "127.0.0.1", () => console.log(server.address().port));
