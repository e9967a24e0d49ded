import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  appendFileSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
} from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { expect } from "chai";
import { openRunLog, readRunLog } from "run-output-stream";
import { collect, ofType, parseLines, rejection, typesOf, until } from "../support/observe.js";
import { node } from "../support/process.js";
import { defer, root, tempPath } from "../support/resources.js";
import { start } from "../support/script.js";

const WRITER = "spec/support/log-writer.js";

async function appendRun(path) {
  const log = openRunLog(path);
  await log.write(await start([["a"]]));
  await log.close();
}

const runIdsIn = (path) => ofType(parseLines(readFileSync(path)), "completed").map(({ runId }) => runId);

describe("a run log on a path", () => {
  it("is created with mode 0600", async () => {
    const path = tempPath("runs.ndjson");
    await appendRun(pathToFileURL(path));
    expect(statSync(path).mode & 0o777).to.equal(0o600);
  });

  it("leaves a stored format 1 log whole when it appends", async () => {
    const [path, sample] = [tempPath("runs.ndjson"), new URL("format-1.ndjson", import.meta.url)];
    copyFileSync(sample, path);
    await appendRun(path);
    const [before, after] = [readFileSync(sample, "utf8"), readFileSync(path, "utf8")];
    expect(after.slice(0, before.length)).to.equal(before);
    expect(typesOf(parseLines(after.slice(before.length)))).to.deep.equal([
      "started",
      "model_request",
      "completed",
    ]);
  });

  it("starts a new line after a torn one, whether torn before or while it is open", async () => {
    const path = tempPath("runs.ndjson");
    const log = openRunLog(path);
    for (const _ of [1, 2]) {
      appendFileSync(path, '{"torn');
      await log.write(await start([["a"]]));
    }
    await log.close();
    const lines = readFileSync(path, "utf8").trimEnd().split("\n");
    const run = ["torn", "started", "model_request", "completed"];
    expect(lines.map((line) => (line === '{"torn' ? "torn" : JSON.parse(line).type))).to.deep.equal([
      ...run,
      ...run,
    ]);
  });

  for (const isRotated of [false, true]) {
    it(`keeps a record readable when another writer dies between the check and the write${isRotated ? ", during a rotation" : ""}`, async () => {
      const path = tempPath("runs.ndjson");
      const probe = await open(path, "a");
      const handles = Object.getPrototypeOf(probe);
      await probe.close();
      const { write } = handles;
      defer(() => Object.assign(handles, { write }));
      handles.write = function (...args) {
        handles.write = write;
        appendFileSync(path, '{"type":"tool_output","runId":"dead","out');
        if (isRotated) renameSync(path, `${path}.1`);
        return write.apply(this, args);
      };
      await appendRun(path);
      const read = (name) => (existsSync(name) ? collect(readRunLog(name, { onInvalidLine() {} })) : []);
      expect(typesOf([...(await read(`${path}.1`)), ...(await read(path))])).to.have.members([
        "started",
        "model_request",
        "completed",
      ]);
    });
  }

  it("keeps earlier records after SIGKILL, and shows the unfinished run as started", async () => {
    const path = tempPath("runs.ndjson");
    const child = spawn(process.execPath, [WRITER, path, "old", "2", "10", "hang"], { cwd: root });
    defer(() => child.kill("SIGKILL"));
    await until(() => existsSync(path) && /"unfinished".*\n/.test(readFileSync(path, "utf8")));
    child.kill("SIGKILL");
    await once(child, "exit");
    await node([WRITER, path, "new", "1", "10"]);
    const records = parseLines(readFileSync(path));
    expect(ofType(records, "completed").map(({ runId }) => runId)).to.deep.equal(["old0", "old1", "new0"]);
    expect(typesOf(records.filter(({ runId }) => runId === "unfinished"))).to.deep.equal(["started"]);
  });

  it("is shared by two processes without a torn line", async () => {
    const path = tempPath("runs.ndjson");
    await Promise.all(["a", "b"].map((name) => node([WRITER, path, name, "30", "600000"])));
    const records = parseLines(readFileSync(path));
    expect(records).to.have.length(2 * 30 * 6);
    expect(new Set(ofType(records, "completed").map(({ runId }) => runId)).size).to.equal(60);
  });

  it("follows the path when the file is renamed, and when it is deleted", async () => {
    const path = tempPath("runs.ndjson");
    const log = openRunLog(path);
    const write = async (runId) => log.write(await start([["a"]]), { runId });
    await write("first");
    renameSync(path, `${path}.1`);
    await write("second");
    expect([runIdsIn(`${path}.1`), runIdsIn(path)]).to.deep.equal([["first"], ["second"]]);
    rmSync(path);
    await write("third");
    expect([runIdsIn(path), statSync(path).mode & 0o777]).to.deep.equal([["third"], 0o600]);
    await log.close();
  });

  it("writes again what went into a file that was deleted during the write", async () => {
    const path = tempPath("runs.ndjson");
    // The log pauses over a torn line, between its look at the path and its write.
    appendFileSync(path, '{"torn');
    const log = openRunLog(path);
    await log.ready;
    const written = log.write(await start([["a"]]));
    await sleep(30);
    rmSync(path);
    await written;
    expect(typesOf(parseLines(readFileSync(path)))).to.deep.equal(["started", "model_request", "completed"]);
    await log.close();
  });

  it("has each record in exactly one file, whole, when rotated every few milliseconds under four processes", async () => {
    const path = tempPath("runs.ndjson");
    let rotations = 0;
    const rotating = setInterval(() => existsSync(path) && renameSync(path, `${path}.${rotations++}`), 3);
    await Promise.all([..."abcd"].map((name) => node([WRITER, path, name, "50", "5000"])));
    clearInterval(rotating);
    const records = readdirSync(dirname(path)).flatMap((name) =>
      parseLines(readFileSync(join(dirname(path), name))),
    );
    expect(rotations).to.be.above(10);
    expect(records).to.have.length(4 * 50 * 6);
    const requests = ofType(records, "model_request");
    const others = records.filter(({ type }) => type !== "model_request");
    expect(new Set(others.map(({ runId, type }) => runId + type)).size).to.equal(4 * 50 * 4);
    expect(requests.map(({ runId }) => runId).sort()).to.deep.equal(
      ofType(records, "started")
        .flatMap(({ runId }) => [runId, runId])
        .sort(),
    );
  }).timeout(120_000);

  it("tries again with the next run after the disk was full", async function () {
    if (!existsSync("/dev/full")) this.skip();
    const path = tempPath("runs.ndjson");
    symlinkSync("/dev/full", path);
    const log = openRunLog(path);
    expect((await rejection(log.write(await start([["a"]])))).code).to.equal("ENOSPC");
    rmSync(path);
    await log.write(await start([["a"]]), { runId: "later" });
    await log.close();
    expect(runIdsIn(path)).to.deep.equal(["later"]);
  });

  it("rejects ready for a missing folder, and works once it is there", async () => {
    const path = tempPath("logs/runs.ndjson");
    const log = openRunLog(path);
    expect((await rejection(log.ready)).code).to.equal("ENOENT");
    mkdirSync(dirname(path));
    await log.write(await start([["a"]]), { runId: "later" });
    await log.close();
    expect(runIdsIn(path)).to.deep.equal(["later"]);
  });

  it("leaves no descriptor open after close()", async function () {
    if (!existsSync("/proc/self/fd")) this.skip();
    const path = tempPath("runs.ndjson");
    const isOpen = () =>
      readdirSync("/proc/self/fd")
        .map((fd) => `/proc/self/fd/${fd}`)
        .some(
          (link) => existsSync(link) && statSync(link).isFile() && readlinkSync(link) === realpathSync(path),
        );
    const log = openRunLog(path);
    await log.write(await start([["a"]]));
    expect(isOpen()).to.equal(true);
    await log.close();
    expect(isOpen()).to.equal(false);
  });
});
