import { getEventListeners } from "node:events";
import { expect } from "chai";
import { toNdjsonResponse } from "run-output-stream";
import { expectStopped, parseLines, typesOf, until } from "../support/observe.js";
import { deferred, heldInTool, nextTurn, start, stream } from "../support/script.js";

describe("toNdjsonResponse", () => {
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

  it("throws at the call for a result that is not streamed", () => {
    expect(() => toNdjsonResponse({})).to.throw(TypeError, "{ stream: true }");
  });
});
