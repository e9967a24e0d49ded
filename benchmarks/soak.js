// 10,000 HTTP runs on loopback, 1,000 at once, with random disconnects, failures and stalls.
// The same load runs first on the SDK alone, in a process of its own, to compare the heap's growth.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { createServer, get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { queryObjects } from "node:v8";
import { tool } from "@openai/agents";
import { sendNdjson } from "run-output-stream";
import { answer, done, heapUsed, runModel } from "./harness.js";

const [RUNS, AT_ONCE, TIME_LIMIT_MS] = [10_000, 1000, 300_000];
/** The table of a WeakMap doubles with the busiest moment and does not shrink, so bytes are only a coarse check. */
const HEAP_NOISE = 500_000;
const OBJECT_NOISE = RUNS / 100;
const FATES = ["complete", "complete", "fail", "disconnect", "stall", "stall and disconnect"];

const senders = {
  "run-output-stream": (result, res) => sendNdjson(result, res, { heartbeatMs: 20, onError() {} }),
  async "the SDK alone"(result, res) {
    const reader = result.toStream().getReader();
    res.on("close", () => reader.cancel().catch(() => {})).flushHeaders();
    try {
      for (let next = await reader.read(); !next.done; next = await reader.read())
        res.write(next.value.data?.delta ?? "");
      res.end('\n{"type":"completed"}\n');
    } catch {
      res.end('\n{"type":"error"}\n');
    }
  },
};

if (process.send) {
  setTimeout(() => assert.fail("The soak ran out of time."), TIME_LIMIT_MS).unref();
  process.send(await soak(senders[process.argv[2]]));
} else {
  const reports = {};
  for (const name of ["the SDK alone", "run-output-stream"]) {
    const child = fork(import.meta.filename, [name]).on("message", (report) =>
      Object.assign(reports, { [name]: report }),
    );
    assert.deepEqual(await once(child, "close"), [0, null], `The soak of ${name} failed.`);
  }
  console.table(reports);
  const { heapGrowth, objectGrowth, runsAlive, socketsAlive, timersAlive } = reports["run-output-stream"];
  assert.deepEqual([runsAlive, socketsAlive, timersAlive], [0, 0, 0], "Something is still alive.");
  assert.ok(objectGrowth < OBJECT_NOISE, "Objects of ended runs are still alive.");
  assert.ok(
    heapGrowth <= reports["the SDK alone"].heapGrowth + HEAP_NOISE,
    "The heap grew more than with the SDK alone.",
  );
}

async function soak(send) {
  let runsAlive = 0;
  const server = createServer(async (req, res) => {
    runsAlive++;
    const result = await begin(FATES[req.url.slice(1)]);
    await Promise.all([send(result, res), result.completed.catch(() => {})]);
    runsAlive--;
  }).listen({ port: 0, host: "127.0.0.1", backlog: AT_ONCE });
  await once(server, "listening");

  let seed = 1;
  const random = (limit) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % limit;
  };
  const load = async (count) => {
    let left = count;
    const client = async () => {
      while (left-- > 0) await visit(server.address().port, random(FATES.length), random(100));
    };
    await Promise.all(Array.from({ length: AT_ONCE }, client));
    for (let waits = 0; runsAlive > 0 && waits < 100; waits++) await sleep(100);
    await sleep(100);
  };

  await load(2 * AT_ONCE);
  const [objectsBefore, before] = [queryObjects(Object), heapUsed()];
  await load(RUNS);
  const alive = (kind) => process.getActiveResourcesInfo().filter((name) => name === kind).length;
  await new Promise(setImmediate);
  const report = {
    runsAlive,
    socketsAlive: alive("TCPSocketWrap"),
    timersAlive: alive("Timeout"),
    heapGrowth: heapUsed() - before,
    objectGrowth: queryObjects(Object) - objectsBefore,
  };
  server.close();
  return report;
}

/** A run whose client will leave never ends by itself, so it stays alive unless it is cancelled. */
function begin(fate) {
  const work = tool({
    name: "work",
    description: "",
    parameters: { type: "object", properties: {}, required: [], additionalProperties: false },
    execute: (_args, _context, { signal }) =>
      sleep(fate.endsWith("disconnect") ? 2 * TIME_LIMIT_MS : 30, "ok", { signal }),
  });
  const delta = fate.startsWith("stall") ? "word ".repeat(2000) : "word ";
  let turn = 0;
  return runModel(
    async function* () {
      for (let index = 0; index < 20; index++) yield { type: "output_text_delta", delta };
      if (turn++ === 0) yield done([{ type: "function_call", name: "work", callId: "c1", arguments: "{}" }]);
      else if (fate === "fail") throw new Error("boom");
      else yield answer();
    },
    { tools: [work] },
  );
}

async function visit(port, fateIndex, pause) {
  const fate = FATES[fateIndex];
  const [body] = await once(
    get({ host: "127.0.0.1", port, path: `/${fateIndex}`, agent: false }),
    "response",
  );
  if (fate === "disconnect") body.resume();
  if (fate !== "complete" && fate !== "fail") await sleep(pause);
  if (fate.endsWith("disconnect")) return body.destroy();

  let tail = "";
  for await (const chunk of body) tail = (tail + chunk).slice(-1000);
  assert.equal(JSON.parse(tail.split("\n").at(-2)).type, fate === "fail" ? "error" : "completed");
}
