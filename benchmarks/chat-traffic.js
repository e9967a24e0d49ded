// The bytes and round trips of a chat. On PostgreSQL and Redis a proxy counts them, with the protocol's and the
// queries' own bytes. SQLite has no wire, so there they are the storage's calls, with the text that each passes.
import { randomBytes, randomUUID } from "node:crypto";
import { createChats } from "run-output-stream/chat";
import { databases, hasNodeSqlite } from "../spec/support/databases.js";
import { startLoopbackProxy } from "../spec/support/loopback-proxy.js";
import { call, gate, makeAgent, makeTool, message, ScriptModel } from "../spec/support/script.js";

const FILE_BYTES = 2_000_000;
const PLAIN = [Array(50).fill(" word")];
const QUESTION = "Where is my order, and when will it arrive?";

/** Returns text that nothing else has, so that no chat can save by sharing it. */
const prose = (length) =>
  randomBytes(length)
    .toString("hex")
    .replace(/(.{7})./g, "$1 ")
    .slice(0, length);

function countCalls(storage) {
  const counts = { written: 0, read: 0, roundTrips: 0 };
  const sizeOf = (value) => Buffer.byteLength([value].flat(3).map(textOf).join(""));
  const textOf = (value) => (typeof value === "object" ? Object.values(value).flat().join("") : value);
  async function counted(method, ...args) {
    const result = await storage[method](...args);
    counts.written += sizeOf(args);
    counts.read += sizeOf(result);
    counts.roundTrips++;
    return result;
  }
  const methods = Object.keys(storage).map((method) => [method, counted.bind(null, method)]);
  return { counts, storage: Object.fromEntries(methods) };
}

async function rowsOf(name, storage, counts) {
  const [model, rows] = [new ScriptModel([]), []];
  const tools = [
    makeTool("look_up", () => prose(1000)),
    makeTool("pay", () => "paid", { needsApproval: true }),
  ];
  const options = {
    agent: makeAgent([], { model, tools }),
    storage,
    emitToolCalls: true,
    emitToolOutputs: true,
  };
  const [chats, other] = [createChats(options), createChats(options)];

  function start(on, chatId, scripts, request) {
    Object.assign(model, { scripts, requests: [] });
    return on.send(chatId, request ?? { message: { id: randomUUID(), content: QUESTION } }, {
      maxTurns: 200,
    });
  }
  async function lastOf(run) {
    let last;
    for await (last of await run);
    return last;
  }
  const play = (...args) => lastOf(start(...args));
  async function measure(label, job, note = () => "") {
    Object.assign(counts, { written: 0, read: 0, roundTrips: 0 });
    await job();
    const [written, read] = [counts.written, counts.read].map((bytes) => bytes.toLocaleString("en"));
    const result = `${written} B written${note(counts)}, ${read} B read, round trips: ${counts.roundTrips}`;
    rows.push([`${name}: ${label}`, result]);
  }

  await play(chats, "warm-up", PLAIN);
  const file = `data:application/pdf;base64,${randomBytes((FILE_BYTES * 3) / 4).toString("base64")}`;
  const withFile = { message: { id: "m", content: [{ type: "input_file", file, filename: "a.pdf" }] } };
  const ofFile = ({ written }) => ` (${(written / file.length).toFixed(3)} ×)`;
  await measure("a turn with a data: URL of 2 MB", () => play(chats, "file", PLAIN, withFile), ofFile);
  async function acrossApproval() {
    const [{ approvalId }] = (await play(chats, "approval", [[call("pay", "c")]], withFile)).interruptions;
    await play(other, "approval", PLAIN, { decisions: [{ approvalId, approved: true }] });
  }
  await measure("the same across an approval", acrossApproval, ofFile);
  const steps = Array.from({ length: 100 }, (_, index) => [call("look_up", `c${index}`)]);
  await measure("100 steps, each a call that returns 1 kB", () => play(chats, "calls", [...steps, ...PLAIN]));

  // Each of these chats has its earlier turns played, and not imported.
  const quick = createChats({ ...options, maxHistoryTurns: 0 });
  for (const turn of [3, 200]) {
    const id = `turn ${turn}`;
    for (let earlier = 1; earlier < turn; earlier++) await play(quick, id, PLAIN);
    await measure(id, () => play(chats, id, PLAIN));
    await measure(`follow after ${id}`, () => lastOf(other.follow(id)));
    await measure(`a page of 2 turns after ${id}`, () => other.turns(id, { limit: 2 }));
    const held = gate();
    const running = play(chats, id, [[" word", held.model]]).catch(() => {});
    await held.reached;
    await measure(`cancel of the turn after ${id}`, () => chats.cancel(id).then(() => running));
  }

  const windowed = createChats({ ...options, maxHistoryTurns: 10 });
  for (const turn of [20, 2000]) {
    const [id, pair] = [`window ${turn}`, [{ role: "user", content: QUESTION }, message(PLAIN[0].join(""))]];
    await windowed.append(
      id,
      Array(turn - 11)
        .fill(pair)
        .flat(),
    );
    for (let earlier = 0; earlier < 10; earlier++) await play(windowed, id, PLAIN);
    await measure(`turn ${turn} with maxHistoryTurns: 10`, () => play(windowed, id, PLAIN));
  }
  return rows;
}

/** Returns the rows of all three databases. */
export async function trafficRows() {
  const rows = [];
  for (const name of [hasNodeSqlite ? "node:sqlite" : "better-sqlite3", "PostgreSQL", "Redis"]) {
    const server = await databases[name].start();
    const proxy = server.path && (await startLoopbackProxy(server.path));
    const connection = await databases[name].connect((proxy ?? server).address);
    const { storage, counts } = proxy ? { ...connection, ...proxy } : countCalls(connection.storage);
    try {
      rows.push(...(await rowsOf(name, storage, counts)));
    } finally {
      await connection.close();
      proxy?.stop();
      await server.stop();
    }
  }
  return rows;
}
