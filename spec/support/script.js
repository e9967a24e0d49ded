import { Agent, run, tool } from "@openai/agents";
import { reportSubAgent } from "run-output-stream";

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
