// One instance of a server on a Redis store: store-server.js <socket> <leaseMs>. It prints its port, and then a
// line for each time that its tool runs.
import { setTimeout as sleep } from "node:timers/promises";
import { setTracingDisabled } from "@openai/agents";
import express from "express";
import { sendNdjson } from "run-output-stream";
import { createRedisRunStore } from "run-output-stream/redis";
import { connectRedis } from "./redis.js";
import { call, gate, makeTool, numbered, start } from "./script.js";

setTracingDisabled(true);
const store = createRedisRunStore(await connectRedis(process.argv[2]), { leaseMs: Number(process.argv[3]) });
const tools = [makeTool("charge", () => console.log("charged"))];
const story = numbered(50).flatMap((delta) => [delta, () => sleep(5)]);
const options = { heartbeatMs: 200 };

const server = express()
  .post("/runs", async (_req, res) => {
    const result = await start([[call("charge", "c1")], [...story, gate().model]], { tools });
    await sendNdjson(await store.start(result), res, options);
  })
  .get("/runs/:id", async (req, res) =>
    sendNdjson(await store.follow(req.params.id, req.query), res, options),
  )
  .delete("/runs/:id", async (req, res) => res.json(await store.cancel(req.params.id)))
  .listen(0, "127.0.0.1", () => console.log(server.address().port));
