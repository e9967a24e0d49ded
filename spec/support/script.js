import { Agent, run, tool } from "@openai/agents";
import { reportSubAgent } from "run-output-stream";
import { findMalformed, findUnsupported } from "./history-rules.js";

/**
 * A model that plays one script per request. In a script, a string is a text delta, a function is awaited
 * with the request, `emit(...)` is a raw stream event, and any other object is an output item.
 */
export class ScriptModel {
  requests = [];

  constructor(scripts) {
    this.scripts = scripts;
  }

  async *getStreamedResponse(request) {
    request.signal.throwIfAborted();
    const turn = this.requests.push(request);
    const output = [];
    let text = "";
    yield { type: "response_started" };
    for (const step of this.scripts[turn - 1]) {
      if (typeof step === "string") {
        text += step;
        yield { type: "output_text_delta", delta: step };
      } else if (typeof step === "function") await step(request);
      else if (step.emit) yield step.emit;
      else output.push(step);
    }
    if (text) output.unshift(message(text));
    const usage = { inputTokens: 3, outputTokens: 2, totalTokens: 5 };
    yield { type: "response_done", response: { id: `response_${turn}`, usage, output } };
  }
}

/** A scripted model that refuses what providers refuse. A refused request is in `refusals`, and plays no script. */
export class StrictModel extends ScriptModel {
  /** Each is `{ reason, status, request }`. */
  refusals = [];
  /** The files and images that it takes. With no image among them, an image gets llama.cpp's 500. */
  mediaTypes = ["image/png", "application/pdf", "text/plain"];
  /** The most characters that the JSON of a request's items may have. */
  maxLength = Infinity;
  /** Unless a test sets this, a malformed history fails that test, even if the chat recovers from it. */
  expectsMalformed = false;
  #responses = [];

  async *getStreamedResponse(request) {
    request.signal.throwIfAborted();
    const malformed = findMalformed(request.input, this.#responses);
    const refusal = malformed ?? findUnsupported(request.input, this);
    if (refusal) {
      this.refusals.push({ ...refusal, request });
      if (malformed && !this.expectsMalformed) {
        const failure = new Error(`The model was sent ${refusal.reason}: ${JSON.stringify(request.input)}`);
        process.nextTick(fail(failure));
      }
      const { reason, ...status } = refusal;
      throw Object.assign(new Error(`The provider refuses ${reason}.`), status);
    }
    for await (const event of super.getStreamedResponse(request)) {
      if (event.type === "response_done") this.#responses.push(event.response.output);
      yield event;
    }
  }
}

export const emit = (event) => ({ emit: event });

export const message = (text) => ({
  type: "message",
  role: "assistant",
  status: "completed",
  content: [{ type: "output_text", text }],
});

export const call = (name, callId, args = {}) => ({
  type: "function_call",
  name,
  callId,
  status: "completed",
  arguments: typeof args === "string" ? args : JSON.stringify(args),
});

export const fail = (thrown) => () => {
  throw thrown;
};

export const nextTurn = () => new Promise(setImmediate);

export const numbered = (count) => Array.from({ length: count }, (_, index) => `${index} `);

export function deferred() {
  const parts = {};
  parts.promise = new Promise((resolve) => {
    parts.resolve = resolve;
  });
  return parts;
}

/** A place where a model or a tool waits until the test opens it, or until the run is cancelled. */
export function gate() {
  const [reached, opened, aborted] = [deferred(), deferred(), deferred()];
  const wait = async (signal) => {
    reached.resolve();
    if (signal.aborted) aborted.resolve();
    signal.addEventListener("abort", aborted.resolve, { once: true });
    await Promise.race([opened.promise, aborted.promise]);
    signal.throwIfAborted();
    return "released";
  };
  return {
    reached: reached.promise,
    aborted: aborted.promise,
    open: opened.resolve,
    model: (request) => wait(request.signal),
    tool: (_args, _context, details) => wait(details.signal),
  };
}

/** A function tool that counts its `runs`. */
export function makeTool(name, execute = () => "ok", options = {}) {
  const made = tool({
    name,
    description: name,
    strict: false,
    parameters: { type: "object", properties: {}, required: [], additionalProperties: true },
    execute: (...args) => {
      made.runs++;
      return execute(...args);
    },
    ...options,
  });
  made.runs = 0;
  return made;
}

export const makeAgent = (scripts, config) =>
  new Agent({ name: "A", model: new ScriptModel(scripts), ...config });

/** As `makeAgent`, with a `StrictModel`. `config.provider` has that model's settings, such as `maxLength`. */
export const makeStrictAgent = (scripts, { provider, ...config } = {}) =>
  makeAgent(scripts, { model: Object.assign(new StrictModel(scripts), provider), ...config });

export const stream = (agent, { input = "hi", ...options } = {}) =>
  run(agent, input, { stream: true, ...options });

export const start = (scripts, config, options) => stream(makeAgent(scripts, config), options);

/** A run that says "working", waits in the tool `slow`, and would then go on to call the tool `paid`. */
export function heldInTool() {
  const held = gate();
  const paid = makeTool("paid");
  const agent = makeAgent([["working", call("slow", "c1")], [call("paid", "c2")], ["done"]], {
    tools: [makeTool("slow", held.tool), paid],
  });
  return { held, paid, agent };
}

/** An agent as a tool that reports its events. */
export const subAgent = (toolName, scripts, config, options) =>
  makeAgent(scripts, { name: toolName, ...config }).asTool({
    toolName,
    onStream: reportSubAgent,
    ...options,
  });

export const ask = (name, callId) => call(name, callId, { input: "go" });

/** More than the sockets between two ends can hold. */
export const flood = Array(400).fill("x".repeat(50_000));

export const tripwire = [{ name: "no", execute: async () => ({ tripwireTriggered: true }) }];

export const passes = [{ name: "yes", execute: async () => ({ tripwireTriggered: false }) }];

/** A guardrail that waits until the test calls `decide(trips)`. */
export function slowGuardrail() {
  const [reached, verdict] = [deferred(), deferred()];
  const execute = async () => reached.resolve() ?? { tripwireTriggered: await verdict.promise };
  return { list: [{ name: "slow", execute }], reached: reached.promise, decide: verdict.resolve };
}
