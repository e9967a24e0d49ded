import { readFileSync } from "node:fs";
import http from "node:http";
import { Agent } from "@openai/agents";
import { expect } from "chai";
import { readRunOutput } from "run-output-stream/client";
import { runSample } from "../support/manual.js";
import { drain, parseLines, rejection, textOf, typesOf } from "../support/observe.js";
import { listen, tempPath } from "../support/resources.js";
import { deferred, fail, heldInTool, makeAgent, nextTurn, ScriptModel } from "../support/script.js";
import { request } from "../support/servers.js";

const serve = (handle) => listen(http.createServer((_req, res) => handle(res)));
const read = async (url) => drain(readRunOutput(await fetch(url, { method: "POST" })));

/** Says its question three times, and then fails if the question is an odd number. */
const echo = () =>
  new Agent({
    name: "Echo",
    model: {
      getStreamedResponse(request) {
        const question = request.input[0].content;
        const script = [question, nextTurn, question, nextTurn, question];
        if (question % 2) script.push(fail(new Error("SECRET")));
        return new ScriptModel([script]).getStreamedResponse(request);
      },
    },
  });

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

  it("write many runs into one file, and send each to a client again", async () => {
    const path = tempPath("answers.ndjson");
    const questions = Array.from({ length: 30 }, (_, index) => String(index));
    await (await runSample("function exportAnswers", echo())).exportAnswers(questions, path);
    const records = parseLines(readFileSync(path));
    for (const question of questions) {
      const own = records.filter(({ runIndex }) => runIndex === Number(question));
      expect([textOf(own), typesOf(own).slice(3)]).to.deep.equal([
        question.repeat(3),
        [question % 2 ? "error" : "completed"],
      ]);
    }

    const { sendAgain } = await runSample("function sendAgain");
    const [whole, failed] = await Promise.all(
      [4, 5].map((wanted) => serve((res) => sendAgain(path, wanted, res)).then(read)),
    );
    expect([textOf(whole.events), whole.events.at(-1).finalOutput]).to.deep.equal(["444", "444"]);
    expect([textOf(failed.events), failed.error.code]).to.deep.equal(["555", "run_failed"]);
  });

  it("reject with the error of a file that cannot be written", async () => {
    const { exportAnswers } = await runSample("function exportAnswers", echo());
    expect((await rejection(exportAnswers(["0", "2"], tempPath("missing/answers.ndjson")))).code).to.equal(
      "ENOENT",
    );
  });
});
