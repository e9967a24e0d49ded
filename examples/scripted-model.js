import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

/** The one picture that the scripted model can draw: a PNG, in base64. */
const PARCEL =
  "iVBORw0KGgoAAAANSUhEUgAAAPAAAACgBAMAAADA9fxWAAAAFVBMVEW/4/eMyXrIkU+oczrw3K7/////1UrXi4wEAAAAn0lEQVR42u3XuwmAMBRAUSt7VxCcwBVcwT6V+49gIahg8IPxh+e2D3JSpMjLMkmSdGfdUACD05Z3s8Dg5A96KoDBYDAY/FvYDwRshQE/A9eRmrHYNNGFwWAwGAx+H1xGmuDYFAwGg8FgMBgMBr8aXg8MBoPB4N/CVTsLDAaDweAPw8V2x+Edh4LBe+BlYDAY/DR8SWAwGAwGg8FgMPh8PdabiZFXTuS2AAAAAElFTkSuQmCC";

/**
 * A stand-in for a model, so that the examples need no key and no network.
 * `plan(input)` returns what it does next, as any of `{ think, say, cite: { url, title }, draw, call: [name, arguments], fail }`.
 */
export function scriptedModel(plan) {
  return {
    async *getStreamedResponse({ input, signal }) {
      const { think = "", say = "", cite, draw, call, fail } = plan(input);
      yield { type: "response_started" };
      for await (const delta of words(think, signal)) {
        yield { type: "model", event: { type: "response.reasoning_summary_text.delta", delta } };
      }
      for await (const delta of words(say, signal)) yield { type: "output_text_delta", delta };
      if (cite) {
        const annotation = { type: "url_citation", ...cite };
        yield { type: "model", event: { type: "response.output_text.annotation.added", annotation } };
      }
      if (fail) throw new Error(fail);

      const output = [];
      if (say) {
        output.push({
          type: "message",
          role: "assistant",
          status: "completed",
          content: [{ type: "output_text", text: say }],
        });
      }
      if (draw) {
        const [id, name] = [`ig_${randomUUID()}`, "image_generation_call"];
        const providerData = { type: name, id, output_format: "png" };
        output.push({
          type: "hosted_tool_call",
          id,
          name,
          status: "completed",
          output: PARCEL,
          providerData,
        });
      }
      if (call) {
        output.push({
          type: "function_call",
          callId: `call_${randomUUID().slice(0, 8)}`,
          name: call[0],
          arguments: JSON.stringify(call[1] ?? {}),
        });
      }
      const usage = estimateUsage(input, say);
      yield { type: "response_done", response: { id: randomUUID(), usage, output } };
    },
  };
}

/** Counts a token for four characters of input, and for each word of output. */
function estimateUsage(input, text) {
  const inputTokens = Math.ceil(JSON.stringify(input).length / 4);
  const outputTokens = Math.max(wordsOf(text).length, 1);
  return { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens };
}

async function* words(text, signal) {
  for (const word of wordsOf(text)) {
    await sleep(25, undefined, { signal });
    yield word;
  }
}

function wordsOf(text) {
  return text.match(/\S+\s*/g) ?? [];
}
