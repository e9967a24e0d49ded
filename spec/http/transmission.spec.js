import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { toNdjsonResponse } from "run-output-stream";
import { drain, ofType, parseLines, rejection, textOf, typesOf, until } from "../support/observe.js";
import { captureConsole, defer } from "../support/resources.js";
import { deferred, flood, gate, nextTurn, start } from "../support/script.js";
import { gather, send, serve } from "../support/servers.js";

/** Holds back the timers with this delay in the current test. They fire only by the returned `passTime(ms)`. */
function mockTimersOf(delayMs) {
  const real = { setTimeout, clearTimeout };
  const timers = new Set();
  let now = 0;
  globalThis.setTimeout = (callback, delay, ...args) => {
    if (delay !== delayMs) return real.setTimeout(callback, delay, ...args);
    const timer = { callback, dueAt: now + delay, unref() {} };
    timers.add(timer);
    return timer;
  };
  globalThis.clearTimeout = (timer) => timers.delete(timer) || real.clearTimeout(timer);
  defer(() => Object.assign(globalThis, real));
  return (ms) => {
    now += ms;
    for (const timer of timers) if (timer.dueAt <= now && timers.delete(timer)) timer.callback();
  };
}

describe("heartbeats", () => {
  it("are put off by each line", async () => {
    const [heartbeatMs, times] = [20, []];
    const script = Array(40)
      .fill(["a", () => sleep(1)])
      .flat();
    const held = gate();
    const { res, body } = await send(() => start([[...script, held.model]]), { heartbeatMs });
    const write = res.write.bind(res);
    res.write = (chunk) => times.push([performance.now(), chunk.includes("heartbeat")]) && write(chunk);
    const received = gather(body);
    await held.reached;
    await until(() => times.at(-1)[1]);
    for (const [index, [time, isHeartbeat]] of times.entries()) {
      if (isHeartbeat && index > 0) expect(time - times[index - 1][0]).to.be.at.least(heartbeatMs - 1);
    }
    expect(textOf(parseLines(received.text()))).to.have.length(40);
  });

  it("do not pile up for a reader that has stalled", async () => {
    const held = gate();
    const reader = toNdjsonResponse(await start([[held.model, "a"]]), { heartbeatMs: 1 }).body.getReader();
    await reader.read();
    await sleep(30);
    held.open();
    await nextTurn();
    await nextTurn();
    expect(typesOf(parseLines(Buffer.from((await reader.read()).value)))[0]).to.equal("text_delta");
    await reader.cancel();
  });

  it("stop with the run, even if the body is never read", async () => {
    const timers = () => process.getActiveResourcesInfo().filter((name) => name === "Timeout").length;
    await nextTurn();
    const [before, handled] = [timers(), deferred()];
    toNdjsonResponse(await start([["a"]]), { waitUntil: handled.resolve });
    await handled.promise;
    expect(timers()).to.be.at.most(before);
  });

  it("do not follow the last line, nor split a large one, for a slow reader", async () => {
    const response = toNdjsonResponse(await start([["x".repeat(200_000), () => sleep(20)]]), {
      heartbeatMs: 1,
      map: (record) => ({ ...record, finalOutput: undefined }),
    });
    const records = parseLines(Buffer.concat((await drain(response.body, () => sleep(3))).events));
    expect(records.at(-1).type).to.equal("completed");
    expect(textOf(records)).to.have.length(200_000);
  });
});

describe("stallTimeoutMs", () => {
  for (const framework of ["node:http", "HTTP/2", "Hono"]) {
    it(`disconnects a client of ${framework} that reads nothing, and cancels its run`, async () => {
      const [held, ended, closed] = [gate(), deferred(), deferred()];
      const begin = (res) => res.on("close", closed.resolve) && start([[...flood, held.model]]);
      // Hono prints the error of a body.
      captureConsole();
      const { answer } = (await serve(framework, begin, { stallTimeoutMs: 50, onEnd: ended.resolve }))();
      (await answer).body.on("error", () => {});
      expect((await ended.promise).status).to.equal("disconnected");
      await closed.promise;
    });

    it(`never cuts a client of ${framework} that is slow within one large line`, async () => {
      const size = framework === "HTTP/2" ? 3e6 : 40e6;
      const passTime = mockTimersOf(700);
      const options = { stallTimeoutMs: 700, map: ({ type, delta }) => ({ type, delta }) };
      const { body } = await (await serve(framework, () => start([["x".repeat(size)]]), options))().answer;
      let bytes = 0;
      // The whole line takes two seconds.
      const { error } = await drain(body, ({ length }) => {
        bytes += length;
        passTime((2000 * length) / size);
      });
      expect([error, bytes > size]).to.deep.equal([undefined, true]);
    });
  }

  it("lets go of a client that reads nothing of a run that has ended", async () => {
    const [passTime, ended] = [mockTimersOf(300), deferred()];
    const { outcome, res } = await send(() => start([flood]), { stallTimeoutMs: 300, onEnd: ended.resolve });
    await ended.promise;
    await until(() => {
      passTime(300);
      return res.destroyed;
    });
    expect(res.writableFinished && res.writableEnded).to.equal(false);
    expect((await outcome).status).to.be.oneOf(["completed", "disconnected"]);
  });

  it("errors a web body that is left unread with data waiting, but not during a silence", async () => {
    const held = gate();
    const result = await start([[held.model, "a", gate().model]]);
    const reader = toNdjsonResponse(result, { stallTimeoutMs: 10 }).body.getReader();
    await sleep(40);
    expect(result.cancelled).to.equal(false);
    held.open();
    expect((await rejection(reader.closed)).message).to.include("stallTimeoutMs");
    expect(result.cancelled).to.equal(true);
  });

  it("is off at 0", async () => {
    const { records, result } = await send(() => start([flood]), { stallTimeoutMs: 0 });
    await result.completed;
    await sleep(20);
    expect(ofType(await records(), "text_delta")).to.have.length(flood.length);
  });
});
