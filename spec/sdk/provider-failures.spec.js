import { OpenAIProvider } from "@openai/agents";
import { expect } from "chai";
import OpenAI from "openai";
import { failureKindOf } from "../../dist/sdk/error-codes.js";
import { logged, sent } from "../support/observe.js";
import { anthropic, anthropicText, chunk, response, startProvider } from "../support/provider.js";
import { call, fail, gate, makeTool, start } from "../support/script.js";

/** An answer with a status, and this JSON as its `error`. */
const status = (code, error) => (res) => {
  res.writeHead(code, { "content-type": "application/json", "x-should-retry": "false" });
  res.write(JSON.stringify({ type: "error", error: { message: "No.", ...error } }));
};
const said = (error) => ({ type: "error", error: { message: "No.", ...error } });
/** Answers with the status 200, which fail after their first text. */
const inResponses = (code) => response("a").with(-1, said({ code }));
const inChat = (code) => [chunk({ content: "a" }), said({ code })];
const inClaude = (type) => [...anthropic(undefined, anthropicText("a")), said({ type })];
const failedResponse = (code) =>
  response("a").with(-1, {
    type: "response.failed",
    response: { id: "r", status: "failed", error: { code, message: "No." } },
  });
const failedChoice = (code) => [
  chunk({ content: "a" }),
  { choices: [{ index: 0, finish_reason: "error", error: { code, message: "No." } }] },
];
const gemini = (code, name, details) => status(code, { code, status: name, details });
/** Breaks the connection once the events before it are on their way. */
const reset = (res) => new Promise((resolve) => res.write(":\n\n", () => resolve(res.destroy())));

/** Returns how a failed run is sorted, and the `error` that its client is sent. */
async function failureOf(result) {
  let kind;
  const records = await sent(result, { onError: (error) => (kind = failureKindOf(error)) });
  return { kind, ...records.at(-1).error };
}

/** A model of the `openai` client that does not try again by itself. */
function openAiModel(options) {
  const openAIClient = new OpenAI({
    apiKey: "test",
    maxRetries: 0,
    baseURL: "http://127.0.0.1/",
    ...options,
  });
  return new OpenAIProvider({ openAIClient }).getModel("test");
}

const TOO_LARGE = {
  code: "rate_limit_exceeded",
  type: "tokens",
  message:
    "Request too large for test in organization org-0 on tokens per min (TPM): Limit 10, Requested 11.",
};

describe("a failed model request", () => {
  const kinds = {
    account: [
      ["responses", "a 401", status(401)],
      ["responses", "a 429 for the quota", status(429, { code: "insufficient_quota" })],
      ["responses", "the quota, inside the stream", inResponses("insufficient_quota")],
      ["responses", "a 403 for the region", status(403, { code: "unsupported_country_region_territory" })],
      ["chat", "a 402", status(402, { code: 402 })],
      ["chat", "the code 402 inside the stream", inChat(402)],
      ["anthropic", "a 403 for the key", status(403, { type: "permission_error" })],
      ["google", "a 400 for the key", gemini(400, "INVALID_ARGUMENT", [{ reason: "API_KEY_INVALID" }])],
      ["google", "a 400 for the region", gemini(400, "FAILED_PRECONDITION")],
    ],
    outage: [
      ["responses", "a rate limit", status(429, { code: "rate_limit_exceeded" })],
      ["responses", "a 408", status(408)],
      ["responses", "a 503", status(503)],
      ["responses", "a rate limit inside the stream", inResponses("rate_limit_exceeded")],
      ["responses", "too many requests, inside the stream", inResponses("too_many_requests")],
      ["responses", "a response that failed for an overload", failedResponse("server_is_overloaded")],
      ["responses", "a socket that is reset midway", response("a").with(-1, reset)],
      ["responses", "a stream that is closed cleanly midway", response("a").slice(0, -1)],
      ["chat", "the code 502 inside the stream", inChat(502)],
      ["chat", "a choice that failed with the code 429", failedChoice(429)],
      ["anthropic", "a 529", status(529, { type: "overloaded_error" })],
      ["anthropic", "an overload after message_start", inClaude("overloaded_error")],
      ["anthropic", "a rate limit as the first event", [said({ type: "rate_limit_error" })]],
      ["anthropic", "a socket that is reset midway", [...anthropic(undefined, anthropicText("a")), reset]],
      ["google", "a 503", gemini(503, "UNAVAILABLE")],
    ],
    either: [
      ["chat", "a 500", status(500)],
      ["responses", "a response that failed on the server", failedResponse("server_error")],
      ["anthropic", "an error of the server inside the stream", inClaude("api_error")],
      ["google", "a 500", gemini(500, "INTERNAL")],
    ],
    request: [
      ["responses", "a 400", status(400, { type: "invalid_request_error" })],
      ["responses", "a 404", status(404, { code: "model_not_found" })],
      ["responses", "the length, inside the stream", inResponses("context_length_exceeded")],
      ["chat", "a 429 for more tokens than a minute allows", status(429, TOO_LARGE)],
      [
        "responses",
        "too many tokens for a minute, inside the stream",
        response("a").with(-1, said(TOO_LARGE)),
      ],
      ["chat", "a 413", status(413)],
      ["anthropic", "a bad request as the first event", [said({ type: "invalid_request_error" })]],
      ["google", "a 400", gemini(400, "INVALID_ARGUMENT")],
    ],
    unknown: [
      ["chat", "a 403", status(403, { code: 403 })],
      ["responses", "a code that we do not know", inResponses("strange")],
      ["responses", "a 200 in which no response starts, as from a wrong URL", []],
      [
        "responses",
        "a whole response that the SDK cannot read",
        response({ type: "message", content: [{}] }),
      ],
    ],
  };
  for (const [kind, cases] of Object.entries(kinds)) {
    const retryable = kind === "outage" || kind === "either" || undefined;
    for (const [api, name, answer] of cases) {
      it(`is of the kind ${kind}, and ${retryable ? "" : "not "}retryable, for ${name} from ${api}`, async () => {
        const { [api]: model } = await startProvider([answer]);
        const failure = await failureOf(start([], { model }));
        expect([failure.kind, failure.retryable]).to.deep.equal([kind, retryable]);
      });
    }
  }

  it("is retryable at the full detail and in a log too", async () => {
    const { chat: model } = await startProvider([status(503), status(503)]);
    expect((await sent(start([], { model }), { detail: "full" })).at(-1).error.retryable).to.equal(true);
    expect((await logged(start([], { model }))).last.error.retryable).to.equal(true);
  });

  it("is request_rejected where the stream itself says that the request is too long", async () => {
    const { responses: model } = await startProvider([
      inResponses("context_length_exceeded"),
      failedResponse("context_length_exceeded"),
    ]);
    expect((await failureOf(start([], { model }))).code).to.equal("request_rejected");
    expect((await failureOf(start([], { model }))).code).to.equal("request_rejected");
  });

  it("is an outage when the client's own timeout ends it", async () => {
    const fetch = (_url, { signal }) => gate().model({ signal });
    const model = await openAiModel({ fetch, timeout: 1 });
    expect((await failureOf(start([], { model }))).kind).to.equal("outage");
  });

  it("is an outage when the SDK's timeoutMs ends it", async () => {
    const result = start([[gate().model]], { modelSettings: { timeoutMs: 1 } });
    expect((await failureOf(result)).kind).to.equal("outage");
  });

  it("is an outage when a model of the user's throws a TimeoutError", async () => {
    const result = start([[fail(new DOMException("Too slow.", "TimeoutError"))]]);
    expect((await failureOf(result)).kind).to.equal("outage");
  });

  it("is an outage for a refused connection, but not for a bad certificate", async () => {
    const kindFor = async (code) => {
      const cause = Object.assign(new Error("No."), { code });
      const model = await openAiModel({ fetch: fail(new TypeError("fetch failed", { cause })) });
      return (await failureOf(start([], { model }))).kind;
    };
    expect(await kindFor("ECONNREFUSED")).to.equal("outage");
    expect(await kindFor("DEPTH_ZERO_SELF_SIGNED_CERT")).to.equal("unknown");
  });

  it("is not retryable for a throw with no status", async () => {
    const failure = await failureOf(start([[fail(new Error("Rate limit: try again later."))]]));
    expect(failure).to.deep.equal({ kind: "unknown", code: "run_failed", message: "The run failed." });
  });

  const unavailable = () => Promise.reject(Object.assign(new Error("No."), { status: 503 }));
  const held = () => {
    const model = gate();
    const execute = () => model.reached.then(() => setImmediate(model.open)).then(unavailable);
    return start([[model.model, "ok"]], { inputGuardrails: [{ name: "moderation", execute }] });
  };
  const others = {
    "a tool": () =>
      start([[call("f", "c1")]], { tools: [makeTool("f", unavailable, { errorFunction: null })] }),
    "an input guardrail, while the request is open": held,
    instructions: () => start([["ok"]], { instructions: unavailable }),
  };
  for (const [source, begin] of Object.entries(others)) {
    it(`is not what a 503 from ${source} is taken for`, async () => {
      const failure = await failureOf(begin());
      expect(failure).to.deep.equal({ kind: undefined, code: "run_failed", message: "The run failed." });
    });
  }
});

describe("a run that is aborted", () => {
  const timeout = () => new DOMException("Too slow.", "TimeoutError");

  it("has the reason timeout when the signal of the SDK's run timed out", async () => {
    const { last } = await logged(start([[gate().model]], {}, { signal: AbortSignal.timeout(1) }));
    expect(last.error)
      .to.include({ code: "run_aborted", reason: "timeout" })
      .and.not.have.property("retryable");
  });

  it("has the reason timeout, in its outcome too, when the option signal timed out", async () => {
    let outcome;
    const options = { signal: AbortSignal.abort(timeout()), onEnd: (given) => (outcome = given) };
    const records = await sent(start([[gate().model]]), options);
    expect(records.at(-1).error).to.include({ code: "run_aborted", reason: "timeout" });
    expect(outcome).to.include({ status: "cancelled", reason: "timeout" });
  });

  it("has no reason for any other abort, and a failure never has one", async () => {
    const aborted = await sent(start([[gate().model]]), { signal: AbortSignal.abort(new Error("timeout")) });
    const failed = await sent(start([[fail(timeout())]]));
    expect(aborted.at(-1).error).to.have.all.keys("code", "message");
    expect(failed.at(-1).error).not.to.have.property("reason");
  });
});
