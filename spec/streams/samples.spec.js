import http from "node:http";
import { expect } from "chai";
import { readRunOutput } from "run-output-stream/client";
import { runSample } from "../support/manual.js";
import { drain, textOf } from "../support/observe.js";
import { listen } from "../support/resources.js";
import { deferred, fail, heldInTool, makeAgent, nextTurn } from "../support/script.js";
import { request } from "../support/servers.js";

const serve = (handle) => listen(http.createServer((_req, res) => handle(res)));
const read = async (url) => drain(readRunOutput(await fetch(url, { method: "POST" })));

describe("the samples on adding stream stages", () => {
  it("send a run through a stage on each side, line by line, and stop it when the client leaves", async () => {
    const setup = heldInTool();
    const { answerLoudly } = await runSample("function answerLoudly", setup.agent);
    for await (const { delta } of readRunOutput(await fetch(await serve(answerLoudly)))) {
      expect(delta).to.equal("WORKING");
      await setup.held.reached;
      break;
    }
    await setup.held.aborted;
  });

  it("hand a run to Fastify", async () => {
    const { app } = await runSample('Fastify().post("/answer"', makeAgent([["a", "b"]]));
    await app.ready();
    const { events } = await read(`${await listen(app.server)}/answer`);
    expect(events.at(-1)).to.include({ type: "completed", finalOutput: "ab" });
  });

  it("stop the run whose stream Fastify drops because a hook threw", async () => {
    const setup = heldInTool();
    const { app } = await runSample('Fastify().post("/answer"', setup.agent);
    app.addHook("onSend", async (_request, _reply, payload) => {
      await setup.held.reached;
      if (payload.pipe) throw new Error("The hook failed.");
    });
    await app.ready();
    expect((await fetch(`${await listen(app.server)}/answer`, { method: "POST" })).status).to.equal(500);
    await setup.held.aborted;
  });

  it("lose no line behind a generator stage", async () => {
    const { answerPlainly } = await runSample(
      "function answerPlainly",
      makeAgent([["*a*", fail(new Error("boom"))]]),
    );
    const { events, error } = await read(await serve(answerPlainly));
    expect([textOf(events), error.code]).to.deep.equal(["a", "run_failed"]);
  });

  it("stop the run for a client that had left before pipeline was called", async () => {
    const [setup, arrived] = [heldInTool(), deferred()];
    const { answerPlainly } = await runSample("function answerPlainly", setup.agent);
    const { leave } = request(await serve(arrived.resolve));
    const res = await arrived.promise;
    leave();
    await new Promise((resolve) => res.on("close", resolve));
    await answerPlainly(res).then(nextTurn);
    setup.held.open();
    await nextTurn();
    expect([setup.agent.model.requests.length <= 1, setup.paid.runs]).to.deep.equal([true, 0]);
  });
});
