import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { applyPatchTool, hostedMcpTool, shellTool, toolNamespace } from "@openai/agents";
import { expect } from "chai";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import { reduceRun } from "run-output-stream/client";
import { frontEnds, summarize } from "./support/front-ends.js";
import { EVERYTHING, ofType, parseLines, textOf } from "./support/observe.js";
import { chunk, response, startProvider } from "./support/provider.js";
import { makeTool, start } from "./support/script.js";

const folder = process.env.RECORDINGS_DIR;
const KINDS = {
  function_call: "function",
  shell_call: "shell",
  apply_patch_call: "apply_patch",
  program: "program",
  tool_search_call: "tool_search",
};

describe("recorded provider streams", () => {
  if (!folder) return it("are replayed when RECORDINGS_DIR names their folder");

  for (const [name, events] of loadRecordings()) {
    it(`replays ${name}`, async () => {
      const api = events[0].type ? "responses" : "chat";
      const expected = api === "chat" ? readChat(events) : readResponses(events);
      const provider = await startProvider(expected.answers);
      const result = await start([], { model: provider[api], tools: expected.tools });
      const options = { ...EVERYTHING, emitModelRequests: true, emitErrors: true, onError() {} };
      const lines = toRunOutputReadable(result, options).pipe(createNdjsonTransform({ detail: "full" }));
      const records = parseLines(await text(lines));
      const last = records.at(-1);

      expect(textOf(records)).to.equal(expected.text);
      expect(textOf(records, "reasoning_delta")).to.equal(expected.reasoning);
      expect(ofType(records, "message_start").map(({ phase }) => phase)).to.deep.equal(expected.phases);
      const requests = ofType(records, "model_request").map(({ model, usage }) => ({ model, usage }));
      expect(requests).to.deep.equal(expected.answers.map(requestOf));
      for (const [client, open] of Object.entries(frontEnds)) {
        const again = await startProvider(expected.answers);
        const page = await open(() => start([], { model: again[api], tools: expected.tools }), EVERYTHING);
        expect(await page.ask(), client).to.deep.equal(summarize(records.reduce(reduceRun, undefined)));
      }
      if (expected.failed) {
        // The one recorded failure is an empty account.
        expect(last.error).to.include({ code: "run_failed" }).and.not.have.property("retryable");
        return;
      }

      expect(last, last.error?.message).to.include({ type: "completed", ...expected.ending });
      expect(last.toolCalls).to.have.length(expected.calls.length);
      for (const [index, call] of expected.calls.entries()) {
        expect(last.toolCalls[index]).to.deep.include({ ...call, hasOutput: true });
      }
      const ids = (type) => ofType(records, type).map(({ item }) => item.callId);
      expect(ids("tool_call")).to.deep.equal(expected.calls.map(({ callId }) => callId));
      expect(ids("tool_output")).to.have.members(ids("tool_call"));
      expectProgress(records, expected);

      const view = records.reduce(reduceRun, undefined);
      const joined = (key) => ofType(view.parts, "text").flatMap((part) => part[key]);
      expect([joined("text").join(""), joined("citations")]).to.deep.equal([
        expected.text,
        expected.citations,
      ]);
      const done = ofType(view.parts, "tool").filter(({ state }) => state !== "awaiting_approval");
      expect(done.map(({ callId, state }) => [callId, state])).to.deep.equal(
        expected.calls.map(({ callId }) => [callId, "ok"]),
      );
    });
  }
});

/** Each call goes through the three stages once, under its own name, with the recording's pieces of arguments. */
function expectProgress(records, { calls, pieces }) {
  const progress = ofType(records, "tool_progress");
  expect(progress.flatMap(({ delta }) => delta ?? [])).to.deep.equal(pieces);
  const stages = progress.filter(({ delta }) => !delta);
  expect(stages).to.have.length(3 * calls.length);
  for (const { item } of ofType(records, "tool_output")) {
    expect(stages.filter((record) => record.item.callId === item.callId)).to.deep.equal(
      ["preparing", "running", "finished"].map((stage) => ({ type: "tool_progress", item, stage })),
    );
  }
}

/** Reads the model and the usage out of a response's own events, in either API. */
function requestOf(answer) {
  const bodies = answer.map((event) => event.response ?? event);
  const usage = bodies.findLast((body) => body.usage)?.usage;
  const inputDetails = usage?.input_tokens_details ?? usage?.prompt_tokens_details;
  const outputDetails = usage?.output_tokens_details ?? usage?.completion_tokens_details;
  return {
    model: bodies.findLast((body) => body.model)?.model,
    usage: {
      requests: answer.at(-1).type === "response.failed" && !usage ? 0 : 1,
      inputTokens: usage?.input_tokens ?? usage?.prompt_tokens ?? 0,
      outputTokens: usage?.output_tokens ?? usage?.completion_tokens ?? 0,
      totalTokens: usage?.total_tokens ?? 0,
      cachedTokens: inputDetails?.cached_tokens ?? 0,
      reasoningTokens: outputDetails?.reasoning_tokens ?? 0,
    },
  };
}

/** Lists the phase of each message of a response that has text. */
function phasesIn(answer) {
  const indexes = new Set(ofType(answer, "response.output_text.delta").map((event) => event.output_index));
  const items = ofType(answer, "response.output_item.done");
  return [...indexes].map(
    (index) => items.find((event) => event.output_index === index)?.item.phase ?? undefined,
  );
}

function toCitation({ url, title, file_id, filename, container_id, start_index, end_index }) {
  const source = url
    ? { kind: "url", url, title }
    : { kind: "file", fileId: file_id, filename, containerId: container_id };
  return JSON.parse(JSON.stringify({ ...source, start: start_index, end: end_index }));
}

/** A file that ends in the middle of a program goes on in the next one. */
function loadRecordings() {
  const recordings = [];
  let running = 0;
  for (const name of readdirSync(folder)
    .filter((file) => file.endsWith(".jsonl"))
    .sort()) {
    const events = readFileSync(join(folder, name), "utf8").split("\n").filter(Boolean).map(JSON.parse);
    const [earlier, before] = running > 0 ? recordings.pop() : ["", []];
    recordings.push([`${earlier} ${name}`.trim(), [...before, ...events]]);
    running += ofType(outputOf(events), "program").length - ofType(outputOf(events), "program_output").length;
  }
  return recordings;
}

function outputOf(events) {
  return ofType(events, "response.completed").flatMap((event) => event.response.output);
}

function readChat(events) {
  const choices = events.flatMap((event) => event.choices);
  const joined = (pick) => choices.map(({ delta }) => pick(delta) ?? "").join("");
  const parts = choices.flatMap(({ delta }) => delta.tool_calls ?? []);
  const calls = parts
    .filter((part) => part.id)
    .map(({ id, index, function: { name } }) => {
      const json = parts.map((part) => (part.index === index ? part.function.arguments : "")).join("");
      return { callId: id, name, kind: "function", arguments: JSON.parse(json) };
    });
  const said = [joined((delta) => delta.content), calls.length > 0 ? "Done." : ""].filter(Boolean);
  const finishReason =
    calls.length > 0 ? "stop" : choices.findLast((choice) => choice.finish_reason).finish_reason;
  return {
    answers: calls.length > 0 ? [events, [chunk({ content: "Done." }, "stop")]] : [events],
    tools: [...new Set(calls.map(({ name }) => name))].map((name) => makeTool(name)),
    text: said.join(""),
    reasoning: joined((delta) => delta.reasoning ?? delta.reasoning_content),
    phases: said.map(() => undefined),
    citations: choices
      .flatMap(({ delta }) => delta.annotations ?? [])
      .map(({ url_citation }) => toCitation(url_citation)),
    pieces: parts.flatMap((part) => part.function.arguments || []),
    calls,
    ending: { finishReason, finalOutput: said.at(-1) },
  };
}

function readResponses(events) {
  const answers = [];
  for (const event of events) {
    if (event.type === "response.created") answers.push([]);
    answers.at(-1).push(event);
  }
  const output = outputOf(events);
  if (/^(function|shell|apply_patch)_call$/.test(output.at(-1)?.type)) answers.push(response("Done."));

  const all = answers.flat();
  const paused = output.at(-1)?.type === "mcp_approval_request";
  const lastMessage = ofType(outputOf(all), "message").at(-1);
  return {
    answers,
    tools: (events[0].response.tools ?? []).flatMap((declared) => toTools(declared, output)),
    text: textOf(all, "response.output_text.delta"),
    reasoning: all.map(({ type, delta }) => (/reasoning.*\.delta$/.test(type) ? delta : "")).join(""),
    phases: answers.flatMap(phasesIn),
    citations: ofType(all, "response.output_text.annotation.added").map(({ annotation }) =>
      toCitation(annotation),
    ),
    pieces: all.flatMap(({ type, delta }) => (/_call_\w+\.delta$/.test(type) && delta) || []),
    failed: all.some(({ type }) => type === "response.failed"),
    calls: output
      .filter(({ type }) => type.endsWith("_call") || type === "program")
      .map((item) => ({
        callId: item.call_id ?? item.id,
        kind: KINDS[item.type] ?? "hosted",
        name: item.name ?? KINDS[item.type] ?? item.type,
        ...(typeof item.arguments === "string" && { arguments: JSON.parse(item.arguments) }),
        ...((item.output ?? item.result ?? item.results ?? item.outputs) && {
          output: item.output ?? item.result ?? item.results ?? item.outputs,
        }),
      })),
    ending: {
      finishReason: paused ? "approval_required" : "stop",
      finalOutput: paused ? "" : lastMessage?.content.map((part) => part.text).join(""),
    },
  };
}

function toTools(declared, output) {
  switch (declared.type) {
    case "function": {
      const options = { deferLoading: declared.defer_loading, allowedCallers: declared.allowed_callers };
      const made = makeTool(declared.name, undefined, options);
      const name = output.find((item) => item.name === declared.name)?.namespace;
      return name && name !== declared.name
        ? toolNamespace({ name, description: name, tools: [made] })
        : made;
    }
    case "shell":
      return shellTool({ shell: { run: async () => ({ output: [] }) } });
    case "apply_patch":
      return applyPatchTool({ editor: { createFile: async () => {} } });
    case "mcp":
      return hostedMcpTool({
        serverLabel: declared.server_label,
        serverUrl: "http://127.0.0.1/",
        requireApproval: "always",
      });
    default:
      return { type: "hosted_tool", name: declared.type, providerData: declared };
  }
}
