import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * A stand-in for a model, so that the examples need no key and no network.
 * `plan(input)` returns what it does next: `{ think, say, cite: { url, title }, call: [name, arguments], fail }`, each optional.
 */
export function scriptedModel(plan) {
  return {
    async *getStreamedResponse({ input, signal }) {
      const { think = "", say = "", cite, call, fail } = plan(input);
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
      if (call) {
        output.push({
          type: "function_call",
          callId: `call_${randomUUID().slice(0, 8)}`,
          name: call[0],
          arguments: JSON.stringify(call[1] ?? {}),
        });
      }
      const usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };
      yield { type: "response_done", response: { id: randomUUID(), usage, output } };
    },
  };
}

async function* words(text, signal) {
  for (const word of text.match(/\S+\s*/g) ?? []) yield await sleep(25, word, { signal });
}
