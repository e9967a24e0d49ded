// One instance of a chat server, which prints its port. Its argument is JSON: { database, address, leaseMs, ledger,
// sharesStore }. A POST to /<method>/<chatId> calls that method of the chats.
// Its model answers the message "pay <id>" with a call that needs approval, and any other with text. Each time that
// the tool runs, it first adds a line to the file `ledger`, which outlives a kill.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { setTracingDisabled } from "@openai/agents";
import express from "express";
import { sendNdjson } from "run-output-stream";
import { createChats } from "run-output-stream/chat";
import { createRedisRunStore } from "run-output-stream/redis";
import { databases } from "./databases.js";
import { call, makeAgent, makeTool, StrictModel } from "./script.js";

setTracingDisabled(true);
const { database, address, leaseMs, ledger, sharesStore } = JSON.parse(process.argv[2]);
const { storage, client } = await databases[database].connect(address);

async function execute({ message }, _context, { toolCall }) {
  appendFileSync(ledger, `${toolCall.callId} ${message}\n`);
  await (message.endsWith("for ever") ? new Promise(() => {}) : sleep(100));
  return "paid";
}

function getStreamedResponse(request) {
  const turn = request.input.slice(request.input.findLastIndex(({ role }) => role === "user"));
  const message = turn[0].content[0].text ?? turn[0].content;
  const mustPay = message.startsWith("pay") && !turn.some(({ type }) => type === "function_call_result");
  const words = mustPay ? ["Pay?"] : ["Answer ", "to ", message, ` ${randomUUID()}.`];
  const script = words.flatMap((word) => [() => sleep(40), word]);
  if (mustPay) script.push(call("pay", randomUUID(), { message }));
  return new StrictModel([script]).getStreamedResponse(request);
}

const tools = [makeTool("pay", execute, { needsApproval: true })];
const chats = createChats({
  agent: makeAgent([], { model: { getStreamedResponse }, tools }),
  store: sharesStore ? createRedisRunStore(client, { leaseMs }) : undefined,
  storage,
  leaseMs,
  onError() {},
});

const server = express()
  .post("/:method/:id", express.json(), async ({ params: { method, id }, body }, res) => {
    const result = await chats[method](id, body);
    if (method === "send" || method === "follow") await sendNdjson(result, res, { onError() {} });
    else res.json(result ?? null);
  })
  .use(({ status = 500, name, code, message, stack }, _req, res, _next) =>
    res.status(status).json({ name, code, message, stack }),
  )
  .listen(0, "127.0.0.1", () => console.log(server.address().port));
