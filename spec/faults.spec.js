import { pipeline } from "node:stream/promises";
import { handoff } from "@openai/agents";
import { expect } from "chai";
import fc from "fast-check";
import {
  createNdjsonTransform,
  openRunLog,
  toNdjsonResponse,
  toRunOutputEvents,
  toRunOutputReadable,
} from "run-output-stream";
import { ALL, drain, logged, ofType, sink } from "./support/observe.js";
import { check } from "./support/property.js";
import { call, makeAgent, makeTool, nextTurn, start, stream } from "./support/script.js";

const turn = fc.record({
  deltas: fc.array(fc.string({ unit: "binary", minLength: 1, maxLength: 4 }), { maxLength: 5 }),
  tools: fc.nat(3),
  handoff: fc.boolean(),
});
const plans = fc.record({
  turns: fc.array(turn, { maxLength: 4 }),
  filter: fc.boolean(),
  approval: fc.boolean(),
  fault: fc.constantFrom("none", "model error", "abort", "destroy", "destination error"),
  at: fc.nat(14),
  slowReader: fc.boolean(),
  pacedModel: fc.boolean(),
});

/** Each way to consume a run gives its records so far, its error, and a way to leave it. */
const consumers = {
  toRunOutputEvents(result, onChunk) {
    const events = toRunOutputEvents(result, ALL);
    return { leave: () => void events.return(), done: drain(events, onChunk) };
  },
  "a plain pipeline": (result, onChunk) => viaPipeline(result, onChunk, false),
  "a pipeline with emitErrors": (result, onChunk) => viaPipeline(result, onChunk, true),
  toNdjsonResponse(result, onChunk) {
    const [out, left] = [sink(onChunk), new AbortController()];
    const request = { method: "POST", signal: left.signal };
    const { body } = toNdjsonResponse(result, { ...ALL, request, onError() {} });
    out.on("error", () => left.abort());
    return { leave: () => left.abort(), done: settle(pipeline(body, out), out) };
  },
  "a run log"(result, onChunk) {
    const out = sink(onChunk);
    const written = openRunLog(out, { textDeltas: true }).write(result);
    // A stream tells of its own destruction only on a later tick.
    return { leave: () => nextTurn(out.destroy()), done: settle(written, out) };
  },
};

function viaPipeline(result, onChunk, emitErrors) {
  const [readable, out] = [toRunOutputReadable(result, { ...ALL, emitErrors, onError() {} }), sink(onChunk)];
  return {
    leave: () => readable.destroy(),
    done: settle(pipeline(readable, createNdjsonTransform(), out), out),
  };
}

async function settle(promise, out) {
  const error = await promise.then(
    () => undefined,
    (thrown) => thrown,
  );
  return {
    events: out.records().filter(({ type }) => type !== "started" && type !== "model_request"),
    error,
  };
}

/**
 * Builds two agents that play the plan, with the events that it should give. `step(due)` is called at each
 * point where a fault can strike, with the number of events that have happened by then.
 */
function build({ turns, filter, approval, pacedModel }, step) {
  const [expected, work] = [[], { started: 0 }];
  const scripts = { A: [], B: [] };
  let name = "A";
  const checkpoint = () => {
    const due = expected.length;
    return [...(pacedModel ? [nextTurn] : []), () => step(due)];
  };
  const speak = (deltas) => {
    const script = [() => work.started++, ...checkpoint()];
    for (const delta of deltas) {
      expected.push(`text_delta ${delta}`);
      script.push(delta, ...checkpoint());
    }
    scripts[name].push(script);
    return script;
  };

  for (const [index, { deltas, tools, handoff: handsOff }] of turns.entries()) {
    const script = speak(deltas);
    const ids = Array.from({ length: handsOff ? tools : tools + 1 }, (_, n) => `c${index}.${n}`);
    script.push(...ids.map((id) => call("work", id)));
    expected.push(...ids.map((id) => `tool_call ${id}`), ...ids.map((id) => `tool_output ${id}`));
    if (!handsOff) continue;
    name = name === "A" ? "B" : "A";
    script.push(call(`transfer_to_${name}`, `h${index}`));
    expected.push(`agent_updated ${name}`);
  }
  const last = speak(["end"]);
  if (approval) {
    last.push(call("ask", "approval"));
    expected.push("tool_call approval");
  }

  const tools = [makeTool("work", () => work.started++), makeTool("ask", undefined, { needsApproval: true })];
  const [a, b] = ["A", "B"].map((agent) => makeAgent(scripts[agent], { name: agent, tools }));
  a.handoffs.push(
    filter ? handoff(b, { inputFilter: (data) => ({ ...data, preHandoffItems: [], newItems: [] }) }) : b,
  );
  b.handoffs.push(a);
  return { agent: a, expected, work };
}

const describeEvent = ({ type, delta, item, agent }) => `${type} ${delta ?? item?.callId ?? agent?.name}`;

describe("a random run with a random fault", () => {
  for (const [name, consume] of Object.entries(consumers)) {
    it(`ends truly, in order and stopped, through ${name}`, () =>
      check(plans, async (plan) => {
        const [boom, controller] = [new Error("boom"), new AbortController()];
        const faults = {
          "model error": () => Promise.reject(boom),
          abort: () => controller.abort(),
          destroy: () => consumer.leave(),
        };
        let [steps, chunks, struck] = [0, 0, undefined];
        const { agent, expected, work } = build(plan, async (due) => {
          if (steps++ !== plan.at || !faults[plan.fault]) return;
          await nextTurn();
          struck = { due, started: work.started };
          await faults[plan.fault]();
        });
        const result = await stream(agent, { signal: controller.signal });
        const consumer = consume(result, async () => {
          if (plan.slowReader) await nextTurn();
          if (plan.fault !== "destination error" || chunks++ !== plan.at % 4) return;
          struck = {};
          throw boom;
        });
        const { events, error } = await consumer.done;
        const startedAtEnd = work.started;
        await result.completed.catch(() => {});

        const last = /completed|error/.test(events.at(-1)?.type) ? events.pop() : undefined;
        expect(events.map(describeEvent)).to.deep.equal(expected.slice(0, events.length));
        expect(work.started, "requests and tools started").to.equal(struck?.started ?? startedAtEnd);
        if (last?.type === "completed") {
          expect(events).to.have.length(expected.length);
          expect(last.finishReason).to.equal(plan.approval ? "approval_required" : "stop");
          expect(last.toolCalls.map(({ callId }) => `tool_call ${callId}`)).to.deep.equal(
            expected.filter((event) => event.startsWith("tool_call")),
          );
        }
        if (!struck) return expect([last.type, error]).to.deep.equal(["completed", undefined]);
        if (plan.fault === "destination error") return expect(error).to.equal(boom);

        expect(last?.type).not.to.equal("completed");
        if (plan.fault === "destroy") return;
        if (last) expect(last.error.code).to.equal(plan.fault === "abort" ? "run_aborted" : "run_failed");
        else if (plan.fault === "abort") expect(error.name).to.equal("AbortError");
        else expect(error).to.equal(boom);
        if (name !== "a plain pipeline") expect(events).to.have.length(struck.due);
      }));
  }
});

/** A tool takes some turns of the event loop, and then does what its fate says. A deaf one ignores its signal. */
const toolPlans = fc.array(
  fc.array(
    fc.record({
      turns: fc.nat(4),
      fate: fc.constantFrom("returns", "returns", "returns", "throws", "ends the run", "aborts"),
      deaf: fc.boolean(),
    }),
    { minLength: 1, maxLength: 5 },
  ),
  { minLength: 1, maxLength: 3 },
);

describe("parallel tools with random faults", () => {
  it("each have one output in the log if they returned, and none that is ok if they did not", () =>
    check(toolPlans, async (plan) => {
      const [controller, returned, discarded] = [new AbortController(), [], []];
      let hasThrownFatally = false;
      const work = async ({ id, turns, fate, deaf }, _context, { signal }) => {
        for (let turn = 0; turn <= turns; turn++) await nextTurn();
        if (!deaf) signal.throwIfAborted();
        if (fate === "aborts") controller.abort();
        hasThrownFatally ||= fate === "ends the run";
        if (fate === "throws" || fate === "ends the run") throw new Error("SECRET");
        // The SDK throws away what a tool returns after a sibling's fatal error, and tells nobody.
        (hasThrownFatally ? discarded : returned).push(id);
        return `done ${id}`;
      };
      const tools = [makeTool("work", work), makeTool("fatal", work, { errorFunction: null })];
      const scripts = plan.map((calls, turn) =>
        calls.map((args, n) =>
          call(args.fate === "ends the run" ? "fatal" : "work", `c${turn}.${n}`, {
            ...args,
            id: `c${turn}.${n}`,
          }),
        ),
      );
      const { records, last } = await logged(
        start([...scripts, ["end"]], { tools }, { signal: controller.signal }),
      );

      const outputs = ofType(records, "tool_output").map(({ item, ...rest }) => ({ ...item, ...rest }));
      for (const list of [outputs, last.toolCalls]) {
        const ok = list.filter(({ status, callId }) => status === "ok" && !discarded.includes(callId));
        expect(ok.map(({ output }) => output)).to.have.members(returned.map((id) => `done ${id}`));
        expect(JSON.stringify(list)).not.to.include("SECRET");
      }
      expect(new Set(outputs.map(({ callId }) => callId)).size).to.equal(outputs.length);
      expect(last.type).to.equal(hasThrownFatally || controller.signal.aborted ? "error" : "completed");
    }));
});
