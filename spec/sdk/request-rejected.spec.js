import { readFileSync } from "node:fs";
import { join } from "node:path";
import { handoff } from "@openai/agents";
import { RetryError } from "ai";
import { expect } from "chai";
import { toRunOutputEvents } from "run-output-stream";
import { collect, rejection, sent } from "../support/observe.js";
import { startProvider } from "../support/provider.js";
import { root } from "../support/resources.js";
import { call, fail, gate, makeAgent, makeTool, start, stream } from "../support/script.js";

const refuse = (status) => (res) => {
  res.writeHead(status, { "content-type": "application/json", "x-should-retry": "false" });
  res.write(JSON.stringify({ type: "error", error: { type: "invalid", message: "secret detail" } }));
};
const badRequest = () => Object.assign(new Error("secret detail"), { status: 400 });
const errorOf = async (result, options) => (await sent(result, options)).at(-1).error;

describe("request_rejected", () => {
  for (const api of ["responses", "chat", "anthropic", "google"]) {
    it(`is the code of a request that ${api} answers with 400, 413, 415 or 422, and of no other`, async () => {
      const statuses = [400, 413, 415, 422, 401, 404, 429, 500];
      const { [api]: model } = await startProvider(statuses.map(refuse));
      for (const [index, status] of statuses.entries()) {
        const { code, provider } = await errorOf(start([], { model }), { detail: "full" });
        expect([code, provider.status]).to.deep.equal([
          index < 4 ? "request_rejected" : "run_failed",
          status,
        ]);
      }
    });
  }

  it("has a message for an end user, and is the outcome's code", async () => {
    let outcome;
    const error = await errorOf(start([[fail(badRequest())]]), { onEnd: (given) => (outcome = given) });
    expect(error).to.deep.equal({
      code: "request_rejected",
      message: "The model's provider did not accept the request.",
    });
    expect(outcome).to.include({ status: "failed", code: "request_rejected" });
  });

  it("leaves the error that a loop throws as it is", async () => {
    const error = badRequest();
    expect(await rejection(collect(toRunOutputEvents(await start([[fail(error)]]))))).to.equal(error);
    expect(Object.keys(error)).to.deep.equal(["status"]);
  });

  it("is found inside the AI SDK's retry error, and inside a cause", async () => {
    const failure = (statusCode) => Object.assign(new Error("no"), { statusCode });
    const retried = (...statuses) =>
      new RetryError({ message: "no", reason: "errorNotRetryable", errors: statuses.map(failure) });
    const circular = new Error("no");
    circular.cause = circular;
    const outer = Object.assign(failure(503), { cause: failure(400) });
    const thrown = [
      retried(429, 400),
      retried(400, 429),
      new Error("no", { cause: retried(413) }),
      outer,
      circular,
    ];
    const errors = await Promise.all(
      thrown.map((error) => errorOf(start([[fail(error)]]), { detail: "full" })),
    );
    expect(errors.map(({ code, provider }) => `${code} ${provider?.status}`)).to.deep.equal([
      ...[
        "request_rejected 400",
        "run_failed 429",
        "request_rejected 413",
        "run_failed 503",
        "run_failed undefined",
      ],
    ]);
  });

  it("is the code of a later request too, also after an approval", async () => {
    const agent = makeAgent([[call("look", "c1")], [call("pay", "c2")], [fail(badRequest())]], {
      tools: [makeTool("look"), makeTool("pay", undefined, { needsApproval: true })],
    });
    const paused = await stream(agent);
    await sent(paused);
    paused.state.approve(paused.interruptions[0]);
    // SDK 0.19 does not count the request that follows an approval, so nothing shows that one was made.
    const { version } = JSON.parse(
      readFileSync(join(root, "node_modules/@openai/agents/package.json"), "utf8"),
    );
    const code = version.startsWith("0.19.") ? "run_failed" : "request_rejected";
    expect((await errorOf(stream(agent, { input: paused.state }))).code).to.equal(code);
  });

  const throws = () => Promise.reject(badRequest());
  const guardrails = [{ name: "moderation", execute: throws }];
  const calling = (options) =>
    start([[call("look", "c1")], ["ok"]], { tools: [makeTool("look", throws, options)] });
  const others = {
    "a tool": () => calling({ errorFunction: null }),
    "a tool's guardrail": () => calling({ inputGuardrails: [{ name: "no", run: throws }] }),
    "an input guardrail": () => start([["ok"]], { inputGuardrails: guardrails }),
    "an output guardrail": () => start([["ok"]], { outputGuardrails: guardrails }),
    instructions: () => start([["ok"]], { instructions: throws }),
    "a filter of the second request": () =>
      start(
        [[call("look", "c1")], ["ok"]],
        { tools: [makeTool("look")] },
        {
          callModelInputFilter: ({ modelData }) => (modelData.input.length > 1 ? throws() : modelData),
        },
      ),
    "a handoff's inputFilter": () =>
      start([[call("transfer_to_B", "h1")]], {
        handoffs: [handoff(makeAgent([], { name: "B" }), { inputFilter: fail(badRequest()) })],
      }),
  };
  for (const [source, begin] of Object.entries(others)) {
    it(`is not the code of a 400 from ${source}`, async () => {
      expect((await errorOf(begin())).code).to.equal("run_failed");
    });
  }

  it("is not the code of a request that was aborted with a 400 as the reason", async () => {
    const [controller, held] = [new AbortController(), gate()];
    const error = errorOf(start([[held.model]], {}, { signal: controller.signal }));
    await held.reached;
    controller.abort(badRequest());
    expect((await error).code).to.equal("run_aborted");
  });

  it("is not the code of a 400 from onEnd", async () => {
    expect((await errorOf(start([["ok"]]), { onEnd: throws })).code).to.equal("run_failed");
  });
});
