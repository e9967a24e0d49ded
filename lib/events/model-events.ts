import type { StreamEvent } from "@openai/agents";
import type { FinishReason } from "./terms.js";
import type { LiveEvent } from "./types.js";

/** The parts that matter here of a Responses event or a Chat Completions chunk. */
interface ProviderEvent {
  type?: string;
  delta?: unknown;
  item?: { type?: string };
  choices?: {
    index?: number;
    finish_reason?: string | null;
    delta?: { reasoning?: unknown; reasoning_content?: unknown };
  }[];
}

/** Includes the names that compatible servers use in place of OpenAI's. */
const FINISH_REASONS = new Map<string, FinishReason>([
  ["stop", "stop"],
  ["tool_calls", "stop"],
  ["function_call", "stop"],
  ["end_turn", "stop"],
  ["stop_sequence", "stop"],
  ["eos", "stop"],
  ["eos_token", "stop"],
  ["length", "length"],
  ["max_tokens", "length"],
  ["model_length", "length"],
  ["content_filter", "content_filter"],
]);

const NO_MESSAGE = Symbol("no message");

/** Turns the model's own events into text, reasoning and message starts, and notes why it stopped. */
export class ModelEvents {
  /** Why the last whole response ended. */
  finishReason: FinishReason = "stop";
  readonly #emit: (event: LiveEvent) => void;
  #chatReason: FinishReason | undefined;
  #message: unknown = NO_MESSAGE;

  constructor(emit: (event: LiveEvent) => void) {
    this.#emit = emit;
  }

  /** Takes the next event of the model's stream. */
  add(event: StreamEvent): void {
    if (event.type === "output_text_delta") {
      // Some gateways give every delta a new item id; the output index holds still.
      this.#text(event.delta, event.providerData?.output_index ?? event.itemId);
    } else if (event.type === "model") {
      this.#providerEvent(event.event ?? {});
    } else if (event.type === "response_done") {
      this.finishReason = this.#chatReason ?? "stop";
      this.#chatReason = undefined;
      this.#message = NO_MESSAGE;
    }
  }

  #text(delta: string, message: unknown): void {
    if (!delta) return;
    if (message !== this.#message) {
      this.#message = message;
      this.#emit({ type: "message_start" });
    }
    this.#emit({ type: "text_delta", delta });
  }

  #providerEvent({ type, delta, item, choices }: ProviderEvent): void {
    if (type === "response.reasoning_summary_text.delta" || type === "response.reasoning_text.delta") {
      this.#reasoning(delta);
    } else if (type === "response.output_item.added" && item?.type === "message") {
      this.#message = NO_MESSAGE;
    } else if (Array.isArray(choices)) {
      const choice = choices.find(({ index }) => !index);
      this.#reasoning(choice?.delta?.reasoning || choice?.delta?.reasoning_content);
      // The SDK reports a cut-off Chat Completions answer as a success; only this field tells.
      const named = choice?.finish_reason;
      this.#chatReason = (named ? FINISH_REASONS.get(named) : this.#chatReason) ?? "unknown";
    }
  }

  #reasoning(delta: unknown): void {
    if (typeof delta === "string" && delta) this.#emit({ type: "reasoning_delta", delta });
  }
}
