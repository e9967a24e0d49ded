import http from "node:http";
import { expect } from "chai";
import express from "express";
import { readRunOutput } from "run-output-stream/client";
import { runSample } from "../support/manual.js";
import { drain, textOf } from "../support/observe.js";
import { listen } from "../support/resources.js";
import { deferred, fail, heldInTool, makeAgent, nextTurn } from "../support/script.js";
import { request } from "../support/servers.js";
import { closed } from "./stages.js";

const serve = (handle) => listen(http.createServer((_req, res) => handle(res)));
const read = async (url) => drain(readRunOutput(await fetch(url, { method: "POST" })));

describe("the samples on adding stream stages", () => {
  it("send a run through a stage on each side, line by line, and stop it when the client leaves", async () => {
    const setup = heldInTool();
    const { answerLoudly } = await runSample("function answerLoudly", setup.agent);
    for await (const { delta } of readRunOutput(
      await fetch(
        await serve((res) => answerLoudly(res.setHeader("Content-Encoding", "gzip")).catch(() => {})),
      ),
    )) {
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
});

describe("the sample of an Express route with pipeline", () => {
  /** Serves the route behind `before`. `handled` resolves, once the route is over, with what it passed to `next`. */
  async function open(agent, before = (_res) => {}) {
    const { app } = await runSample("const CLIENT_LEFT", agent);
    const [{ handle }] = app.router.stack.at(-1).route.stack;
    const handled = deferred();
    const outer = express().use(async (req, res) => {
      await before(res);
      handled.resolve(handle(req, res).catch((error) => error));
    });
    return { url: await listen(http.createServer(outer)), handled: handled.promise };
  }

  it("sends a run", async () => {
    const { url, handled } = await open(makeAgent([["a", "b"]]));
    expect([(await read(url)).events.at(-1).finalOutput, await handled]).to.deep.equal(["ab", undefined]);
  });

  it("breaks the body of a failed run, and throws its error to the app", async () => {
    const boom = new Error("boom");
    const { url, handled } = await open(makeAgent([["a", fail(boom)]]));
    const { events, error } = await read(url);
    expect([textOf(events), Boolean(error), await handled]).to.deep.equal(["a", true, boom]);
  });

  it("cancels the run of a client that leaves, with no error for the app", async () => {
    const { agent, held } = heldInTool();
    const { url, handled } = await open(agent);
    const { leave } = request(url);
    await held.reached.then(leave);
    await held.aborted;
    expect(await handled).to.equal(undefined);
  });

  it("cancels the run of a client that had already left, with no error for the app", async () => {
    const [{ agent, held, paid }, arrived] = [heldInTool(), deferred()];
    const { url, handled } = await open(agent, (res) => {
      arrived.resolve();
      return closed(res);
    });
    const { leave } = request(url);
    await arrived.promise.then(leave);
    expect(await handled).to.equal(undefined);
    held.open();
    for (let turn = 0; turn < 20; turn++) await nextTurn();
    expect([agent.model.requests.length <= 1, paid.runs]).to.deep.equal([true, 0]);
  });
});
