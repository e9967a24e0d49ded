// The bytes and round trips of a chat. On PostgreSQL and Redis a proxy counts them, with the protocol's and the
// queries' own bytes. SQLite has no wire, so there they are the storage's calls, with the text that each passes.
import { randomBytes, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { setTracingDisabled } from "@openai/agents";
import { createChats } from "run-output-stream/chat";
import { databases, hasNodeSqlite } from "../spec/support/databases.js";
import { startLoopbackProxy } from "../spec/support/loopback-proxy.js";
import { call, gate, makeAgent, makeTool, message, ScriptModel } from "../spec/support/script.js";

setTracingDisabled(true);

const FILE_BYTES = 2_000_000;
const PICTURES = 20;
const FOLLOWERS = 300;
const FOLLOW_SECONDS = 3;
const PLAIN = [Array(50).fill(" word")];
const QUESTION = "Where is my order, and when will it arrive?";

/** Returns text that nothing else has, so that no chat can save by sharing it. */
const prose = (length) =>
  randomBytes(length)
    .toString("hex")
    .replace(/(.{7})./g, "$1 ")
    .slice(0, length);

const dataUrl = (type) => `data:${type};base64,${randomBytes((FILE_BYTES * 3) / 4).toString("base64")}`;
const saying = (content) => ({ message: { id: randomUUID(), content } });

/** Returns the size of the texts and numbers in a value. */
function sizeOf(value) {
  if (value === undefined) return 0;
  if (typeof value !== "object") return Buffer.byteLength(String(value));
  return Object.values(value).reduce((sum, each) => sum + sizeOf(each), 0);
}

function countCalls(storage) {
  const counts = { written: 0, read: 0, roundTrips: 0 };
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

async function lastOf(run) {
  let last;
  for await (const record of await run) last = record;
  return last;
}

/** Returns the means to play chats on a storage, and to add a row for what a job has cost. */
function benchOn(name, storage, counts) {
  const model = new ScriptModel([]);
  const tools = [
    makeTool("look_up", () => prose(1000)),
    makeTool("pay", () => "paid", { needsApproval: true }),
  ];
  const agent = makeAgent([], { model, tools });
  const rows = [];
  const addRow = (label, result) => rows.push([`${name}: ${label}`, result]);
  return {
    rows,
    addRow,
    /** Opens an instance, which has nothing of any chat in memory. */
    open: (options) =>
      createChats({ agent, storage, emitToolCalls: true, emitToolOutputs: true, ...options }),
    /** Resolves with the turn's last record. */
    play(chats, chatId, scripts, request = saying(QUESTION)) {
      Object.assign(model, { scripts, requests: [] });
      return lastOf(chats.send(chatId, request, { maxTurns: 200 }));
    },
    async measure(label, job, note = () => "") {
      Object.assign(counts, { written: 0, read: 0, roundTrips: 0 });
      await job();
      const [written, read] = [counts.written, counts.read].map((bytes) => bytes.toLocaleString("en"));
      addRow(label, `${written} B written${note(counts)}, ${read} B read, round trips: ${counts.roundTrips}`);
    },
  };
}

async function largeTurns({ open, play, measure }) {
  const [chats, other] = [open(), open()];
  const file = dataUrl("application/pdf");
  const withFile = saying([{ type: "input_file", file, filename: "a.pdf" }]);
  const ofFile = ({ written }) => ` (${(written / file.length).toFixed(3)} ×)`;
  await measure("a turn with a data: URL of 2 MB", () => play(chats, "file", PLAIN, withFile), ofFile);
  async function acrossApproval() {
    const [{ approvalId }] = (await play(chats, "approval", [[call("pay", "c")]], withFile)).interruptions;
    await play(other, "approval", PLAIN, { decisions: [{ approvalId, approved: true }] });
  }
  await measure("the same across an approval", acrossApproval, ofFile);
  const steps = Array.from({ length: 100 }, (_, index) => [call("look_up", `c${index}`)]);
  await measure("100 steps, each a call that returns 1 kB", () => play(chats, "calls", [...steps, ...PLAIN]));
}

/** Each of these chats has its earlier turns played, and not imported. */
async function longChats({ open, play, measure }) {
  const [chats, other, quick] = [open(), open(), open({ maxHistoryTurns: 0 })];
  for (const turn of [3, 200]) {
    const id = `turn ${turn}`;
    for (let earlier = 1; earlier < turn; earlier++) await play(quick, id, PLAIN);
    await measure(`${id}, on an instance that is new to it`, () => play(chats, id, PLAIN));
    await measure(`follow after ${id}`, () => lastOf(other.follow(id)));
    await measure(`a page of 2 turns after ${id}`, () => other.turns(id, { limit: 2 }));
    await measure(`turn ${turn + 1}, on the same instance`, () => play(chats, id, PLAIN));
    const held = gate();
    const running = play(chats, id, [[" word", held.model]]);
    await held.reached;
    await measure(`cancel of turn ${turn + 2}`, () => chats.cancel(id).then(() => running));
  }
}

async function windows({ open, play, measure }) {
  const chats = open({ maxHistoryTurns: 10 });
  const pair = [{ role: "user", content: QUESTION }, message(PLAIN[0].join(""))];
  for (const turn of [20, 2000]) {
    const id = `window ${turn}`;
    const imported = Array(turn - 11).fill(pair);
    await chats.append(id, imported.flat());
    for (let earlier = 0; earlier < 10; earlier++) await play(chats, id, PLAIN);
    const fresh = open({ maxHistoryTurns: 10 });
    await measure(`turn ${turn} with maxHistoryTurns: 10`, () => play(fresh, id, PLAIN));
  }
}

/** Every send here is on a new instance, so none is helped by what an earlier one has read. */
async function unusedFiles({ open, play, measure }) {
  const withPicture = () => saying([{ type: "input_image", image: dataUrl("image/png") }]);
  const quick = open({ maxHistoryTurns: 0 });
  for (const id of ["window", "compacted", "busy"]) {
    for (let count = 0; count < PICTURES; count++) await play(quick, id, PLAIN, withPicture());
  }
  const label = `${PICTURES} pictures of 2 MB`;

  await play(quick, "window", PLAIN);
  await measure(`a send, ${label} outside the window`, () =>
    play(open({ maxHistoryTurns: 1 }), "window", PLAIN),
  );

  const compaction = { type: "compaction", encrypted_content: prose(1000) };
  await play(quick, "compacted", [[compaction], ...PLAIN]);
  await measure(`a send, ${label} before a compaction`, () => play(open(), "compacted", PLAIN));

  async function refuse(request, code) {
    const error = await open()
      .send("busy", request)
      .catch((thrown) => thrown);
    if (error.code !== code) throw new Error(`The send was not refused with ${code}.`, { cause: error });
  }
  const held = gate();
  const running = play(quick, "busy", [[held.model, "ok"]], withPicture());
  await held.reached;
  await measure(`a send refused as turn_running, ${label}`, () => refuse(saying("hi"), "turn_running"));
  held.open();
  await running;
  const behind = { ...saying("hi"), lastSeen: "an older turn" };
  await measure(`a send refused as chat_changed, ${label}`, () => refuse(behind, "chat_changed"));
}

/** Counts only the calls of the followers' instance. Each is one query, or in SQLite one transaction. */
async function followers({ open, play, addRow }, followerStorage) {
  const { storage, counts } = countCalls(followerStorage);
  const other = open({ storage });
  const held = gate();
  let isTalking = true;
  function* talk() {
    yield held.model;
    while (isTalking) yield* [" word", () => sleep(20)];
  }
  const running = play(open(), "followed", [talk()]);
  await held.reached;
  const runs = await Promise.all(Array.from({ length: FOLLOWERS }, () => other.follow("followed")));
  const endings = Promise.all(runs.map(lastOf));
  held.open();
  // The first polls come at shorter intervals.
  await sleep(1000);
  const before = counts.roundTrips;
  await sleep(FOLLOW_SECONDS * 1000);
  const rate = (counts.roundTrips - before) / FOLLOW_SECONDS;
  isTalking = false;
  await running;
  if ((await endings).some(({ type }) => type !== "completed")) throw new Error("A follower missed the end.");
  addRow(`${FOLLOWERS} followers of a turn on another instance`, `${rate.toFixed(1)} queries a second`);
}

/** What chats cost each of the three databases. It needs PostgreSQL and Redis, and better-sqlite3 on Node 20. */
export async function chatTraffic() {
  const rows = [];
  for (const name of [hasNodeSqlite ? "node:sqlite" : "better-sqlite3", "PostgreSQL", "Redis"]) {
    const server = await databases[name].start();
    const proxy = server.path && (await startLoopbackProxy(server.path));
    const connection = await databases[name].connect((proxy ?? server).address);
    const { storage, counts } = proxy ? { ...connection, ...proxy } : countCalls(connection.storage);
    try {
      const bench = benchOn(name, storage, counts);
      await bench.play(bench.open(), "warm-up", PLAIN);
      for (const part of [largeTurns, longChats, windows, unusedFiles]) await part(bench);
      await followers(bench, connection.storage);
      rows.push(...bench.rows);
    } finally {
      await connection.close();
      proxy?.stop();
      await server.stop();
    }
  }
  return rows;
}
