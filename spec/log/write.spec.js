import { getEventListeners, once } from "node:events";
import { expect } from "chai";
import { openRunLog, toRunOutputEvents } from "run-output-stream";
import { collect, expectStopped, logged, rejection, sent, sink, until } from "../support/observe.js";
import { ask, fail, gate, heldInTool, start, stream, subAgent } from "../support/script.js";

describe("the signal of a log's write", () => {
  it("cancels the run, which ends on run_aborted, and leaves the log open", async () => {
    const [out, setup, stop] = [sink(), heldInTool(), new AbortController()];
    const log = openRunLog(out);
    const result = await stream(setup.agent);
    const written = log.write(result, { signal: stop.signal });
    await setup.held.reached;
    stop.abort();
    expect(await written).to.include({ status: "cancelled", partialText: "working" });
    expect(out.records().at(-1).error).to.include({ code: "run_aborted" }).and.not.have.property("reason");
    await expectStopped(setup, result);
    expect((await log.write(await start([["a"]]))).status).to.equal("completed");
  });

  it("gives a run its first and last record if it has timed out already, with that reason", async () => {
    const [out, signal] = [sink(), AbortSignal.timeout(0)];
    await once(signal, "abort");
    const outcome = await openRunLog(out).write(await start([[gate().model]]), { signal });
    expect(outcome).to.include({ status: "cancelled", reason: "timeout" });
    expect(out.records()[0].type).to.equal("started");
    expect(out.records().at(-1).error).to.include({ code: "run_aborted", reason: "timeout" });
  });

  it("keeps no listener once the run is over", async () => {
    const { signal } = new AbortController();
    await openRunLog(sink()).write(await start([["a"]]), { signal });
    expect(getEventListeners(signal, "abort")).to.deep.equal([]);
  });

  it("is refused if it is not an AbortSignal, and the run is cancelled", async () => {
    const result = await stream(heldInTool().agent);
    const error = await rejection(openRunLog(sink()).write(result, { signal: new AbortController() }));
    expect([error.message, result.cancelled]).to.deep.equal(["signal must be an AbortSignal.", true]);
  });
});

describe("a log's model_request records", () => {
  const requestsIn = (records) =>
    records
      .map((record) => record.event ?? record)
      .filter(({ type }) => type === "model_request")
      .map(({ agent, usage }) => `${agent.name} ${usage.totalTokens}`);

  it("are there for each request, a sub-agent's and a failed one too, although the reader asks for none", async () => {
    const out = sink();
    const scripts = [[ask("inner", "s1")], ["b", fail(new Error("boom"))]];
    const toClient = await sent(start(scripts, { tools: [subAgent("inner", [["a"]])] }), {
      log: openRunLog(out),
    });
    expect(requestsIn(out.records())).to.deep.equal(["A 5", "inner 5", "A 0"]);
    expect(requestsIn(toClient)).to.deep.equal([]);
  });

  it("reach a log that joins after the run is over", async () => {
    const result = await start([["a"]]);
    await collect(toRunOutputEvents(result));
    expect(requestsIn((await logged(result)).records)).to.deep.equal(["A 5"]);
  });
});

describe("a log's firstTextMs", () => {
  const nextMillisecond = () => {
    const now = Date.now();
    return until(() => Date.now() > now + 1);
  };

  it("is the time of the first delta, and not of a later one", async () => {
    const result = start([[nextMillisecond, "a", nextMillisecond, "b"]]);
    const { records, last } = await logged(result, { textDeltas: true });
    const [first, second] = records
      .slice(1)
      .map(({ time }) => Date.parse(time) - Date.parse(records[0].time));
    expect(last.firstTextMs).to.be.above(0).and.at.most(first).and.below(second);
  });

  it("is null if the log joins after the first text", async () => {
    const held = gate();
    const result = await start([["a", held.model, "b"]]);
    await toRunOutputEvents(result).next();
    const written = logged(result);
    held.open();
    expect((await written).last).to.include({ finalOutput: "ab", firstTextMs: null });
  });
});
