import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync } from "node:fs";
import { text } from "node:stream/consumers";
import { expect } from "chai";
import { openRunLog } from "run-output-stream";
import { parseLines, rejection, typesOf } from "../support/observe.js";
import { execute } from "../support/process.js";
import { defer, tempPath } from "../support/resources.js";
import { call, heldInTool, makeTool, start, stream } from "../support/script.js";

function fifo() {
  const path = tempPath("runs.fifo");
  execFileSync("mkfifo", [path]);
  return path;
}

function reader(program, ...args) {
  const child = spawn(program, args);
  defer(() => child.kill());
  return child;
}

const large = () => start([[call("f", "c1")], ["ok"]], { tools: [makeTool("f", () => "x".repeat(500_000))] });

describe("a run log on a pipe", () => {
  it("reaches a reader that comes a moment later", async () => {
    const path = fifo();
    const log = openRunLog(path);
    const read = text(reader("sh", "-c", 'sleep 0.1; cat "$0"', path).stdout);
    await log.write(await large());
    await log.close();
    expect(typesOf(parseLines(await read))).to.deep.equal([
      "started",
      "model_request",
      "tool_call",
      "tool_output",
      "model_request",
      "completed",
    ]);
  });

  it("fails and cancels its run when nothing reads it", async () => {
    const log = openRunLog(fifo());
    const result = await stream(heldInTool().agent);
    expect((await rejection(log.write(result))).message).to.include("nothing reads");
    expect([(await rejection(log.ready)).code, result.cancelled]).to.deep.equal(["ENXIO", true]);
  });

  it("fails when its reader goes, and works for the next reader", async () => {
    const path = fifo();
    const log = openRunLog(path);
    const first = reader("head", "-c", "1", path);
    await Promise.all([rejection(log.write(await large())), once(first, "exit")]);
    const read = text(reader("cat", path).stdout);
    await log.write(await start([["a"]]));
    await log.close();
    expect(typesOf(parseLines(await read))).to.deep.equal(["started", "model_request", "completed"]);
  });

  it("fails when its reader stalls", async () => {
    const path = fifo();
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    defer(() => closeSync(fd));
    const log = openRunLog(path, { stallTimeoutMs: 100 });
    expect((await rejection(log.write(await large()))).message).to.include("stallTimeoutMs");
    await rejection(log.close());
  });

  it("fails with EPIPE on /dev/stdout into a pipe that has closed", async () => {
    const { stderr } = await execute("sh", [
      "-c",
      '"$0" spec/support/log-writer.js /dev/stdout a 50 100000 | head -c 1',
      process.execPath,
    ]);
    expect(stderr).to.include("EPIPE");
  });
});
