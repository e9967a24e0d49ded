import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  appendFileSync,
  copyFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  realpathSync,
  statSync,
} from "node:fs";
import { pathToFileURL } from "node:url";
import { expect } from "chai";
import { openRunLog } from "run-output-stream";
import { ofType, parseLines, typesOf, until } from "../support/observe.js";
import { node } from "../support/process.js";
import { defer, root, tempPath } from "../support/resources.js";
import { start } from "../support/script.js";

const WRITER = "spec/support/log-writer.js";

async function appendRun(path) {
  const log = openRunLog(path);
  await log.write(await start([["a"]]));
  await log.close();
}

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
    expect(typesOf(parseLines(after.slice(before.length)))).to.deep.equal(["started", "completed"]);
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
    const run = ["torn", "started", "completed"];
    expect(lines.map((line) => (line === '{"torn' ? "torn" : JSON.parse(line).type))).to.deep.equal([
      ...run,
      ...run,
    ]);
  });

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
    expect(records).to.have.length(2 * 30 * 4);
    expect(new Set(ofType(records, "completed").map(({ runId }) => runId)).size).to.equal(60);
  });

  it("leaves no descriptor open after close()", async function () {
    if (!existsSync("/proc/self/fd")) this.skip();
    const path = tempPath("runs.ndjson");
    const isOpen = () =>
      readdirSync("/proc/self/fd")
        .map((fd) => `/proc/self/fd/${fd}`)
        .some(
          (link) => existsSync(link) && statSync(link).isFile() && realpathSync(link) === realpathSync(path),
        );
    const log = openRunLog(path);
    await log.write(await start([["a"]]));
    expect(isOpen()).to.equal(true);
    await log.close();
    expect(isOpen()).to.equal(false);
  });
});
