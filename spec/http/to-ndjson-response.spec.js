import { getEventListeners } from "node:events";
import { expect } from "chai";
import { openRunLog, toNdjsonResponse, toSseResponse } from "run-output-stream";
import { expectStopped, parseLines, sink, typesOf, until } from "../support/observe.js";
import { deferred, fail, flood, gate, heldInTool, nextTurn, start, stream } from "../support/script.js";

describe("toNdjsonResponse", () => {
  it("has a first chunk while the model is silent, as its twin does", async () => {
    const firstChunk = async (respond, options) => {
      const reader = respond(await start([[gate().model]]), options).body.getReader();
      const { value } = await reader.read();
      await reader.cancel();
      return Buffer.from(value).toString();
    };
    expect(await firstChunk(toNdjsonResponse)).to.equal('{"type":"heartbeat"}\n');
    expect(await firstChunk(toNdjsonResponse, { heartbeatMs: 0 })).to.equal("");
    expect(await firstChunk(toSseResponse)).to.equal("id: 0\n\n");
  });

  it("answers undefined, which is a run that a store does not have, with 204", () => {
    expect(toNdjsonResponse(undefined).status).to.equal(204);
  });

  it("returns a Response whose body is the run, and lets go of the request", async () => {
    const request = new Request("http://127.0.0.1/");
    const response = toNdjsonResponse(await start([["a"]]), { request });
    expect(typesOf(parseLines(await response.text()))).to.deep.equal(["text_delta", "completed"]);
    await until(() => getEventListeners(request.signal, "abort").length === 0);
  });

  for (const when of ["before a read", "during a read"]) {
    it(`cancels the run when the body is cancelled ${when}`, async () => {
      const [setup, ended] = [heldInTool(), deferred()];
      const result = await stream(setup.agent);
      const reader = toNdjsonResponse(result, { onEnd: ended.resolve }).body.getReader();
      await setup.held.reached;
      if (when === "during a read") {
        await reader.read();
        reader.read();
        await nextTurn();
      }
      await reader.cancel();
      await expectStopped(setup, result);
      expect(await ended.promise).to.include({ status: "disconnected" });
    });
  }

  it("cancels the run of a HEAD request even with continueOnDisconnect", async () => {
    const result = await stream(heldInTool().agent);
    const request = new Request("http://127.0.0.1/", { method: "HEAD" });
    expect(await toNdjsonResponse(result, { request, continueOnDisconnect: true }).text()).to.equal("");
    expect(result.cancelled).to.equal(true);
  });

  it("calls onEnd even if nobody reads the body", async () => {
    const ended = deferred();
    toNdjsonResponse(await start([["a"]]), { onEnd: ended.resolve });
    expect((await ended.promise).status).to.equal("completed");
  });

  it("gives waitUntil a promise that lasts until the log and onEnd are done, after the client has left", async () => {
    const [out, setup, promises, saved] = [sink(), heldInTool(), [], []];
    const response = toNdjsonResponse(await stream(setup.agent), {
      log: openRunLog(out),
      continueOnDisconnect: true,
      onEnd: ({ status }) => nextTurn().then(() => saved.push(status)),
      waitUntil: (promise) => promises.push(promise),
    });
    await response.body.cancel();
    setup.held.open();
    await Promise.all(promises);
    expect([saved, out.records().at(-1).type]).to.deep.equal([["completed"], "completed"]);
  });

  it("cancels the run and settles waitUntil's promise when it refuses an option", async () => {
    const promises = [];
    const waitUntil = (promise) => promises.push(promise);
    for (const options of [
      { waitUntil: fail(new TypeError("no request")) },
      { request: { signal: 1 } },
      { waitUntil, map: 1 },
    ]) {
      const result = await stream(heldInTool().agent);
      expect(() => toNdjsonResponse(result, options)).to.throw(TypeError);
      expect(result.cancelled).to.equal(true);
    }
    expect(await Promise.all(promises)).to.have.length(1);
  });

  it("reads no further ahead than its body is read", async () => {
    const script = flood.flatMap((delta) => [delta, nextTurn]);
    const ended = deferred();
    const reader = toNdjsonResponse(await start([script]), {
      maxBufferedEvents: 10,
      onEnd: ended.resolve,
      onError() {},
    }).body.getReader();
    await reader.read();
    expect(await ended.promise).to.include({ code: "consumer_too_slow" });
    await reader.cancel();
  });

  it("throws at the call for a result that is not streamed", () => {
    expect(() => toNdjsonResponse({})).to.throw(TypeError, "{ stream: true }");
  });
});
