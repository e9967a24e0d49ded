import type { FinishReason } from "../../wire/answer.js";
import type { AbortReason } from "../../wire/records.js";
import type { ToolStatus } from "../../wire/tool-calls.js";
import type { AgUiMessage, CallMetadata, FileContent, TextMetadata } from "./messages.js";

/** An event that one agent gives. A sub-agent's has its `subagentRunId`. */
export type AgentEvent = { subagentRunId?: string } & (
  | { type: "TEXT_MESSAGE_START"; messageId: string; role: "assistant"; metadata?: TextMetadata }
  | { type: "REASONING_MESSAGE_START"; messageId: string; role: "reasoning"; metadata?: TextMetadata }
  | { type: "TEXT_MESSAGE_CONTENT" | "REASONING_MESSAGE_CONTENT"; messageId: string; delta: string }
  | {
      type: "TEXT_MESSAGE_END" | "REASONING_START" | "REASONING_MESSAGE_END" | "REASONING_END";
      messageId: string;
    }
  | { type: "STEP_STARTED" | "STEP_FINISHED"; stepName: string }
  | {
      type: "TOOL_CALL_START";
      toolCallId: string;
      toolCallName: string;
      metadata: CallMetadata;
    }
  | { type: "TOOL_CALL_ARGS"; toolCallId: string; delta: string }
  | { type: "TOOL_CALL_END"; toolCallId: string }
  | {
      type: "TOOL_CALL_RESULT";
      messageId: string;
      toolCallId: string;
      content: string;
      role: "tool";
      metadata: { status: ToolStatus };
    }
  | { type: "ACTIVITY_SNAPSHOT"; messageId: string; activityType: "file"; content: FileContent }
  | { type: "CUSTOM"; name: "citation" | "tool_progress" | "model_request"; value: unknown }
);

/** How a run has ended, if it has not failed. */
export type Outcome =
  | { type: "success"; pendingToolCallIds?: string[] }
  | { type: "cancelled" }
  | {
      type: "interrupt";
      interrupts: {
        id: string;
        reason: "tool_approval";
        message: string;
        toolCallId: string;
        responseSchema: object;
      }[];
    };

/** A run's tokens. A count that the provider has not reported is left out. */
export type TokenUsage = Partial<
  Record<"inputTokens" | "outputTokens" | "totalTokens" | "cachedInputTokens" | "reasoningTokens", number>
>;

/** The events that we send. */
export type AgUiEvent =
  | AgentEvent
  | { type: "RUN_STARTED"; threadId: string; runId: string; protocolVersion: "1.0" }
  | { type: "MESSAGES_SNAPSHOT"; messages: AgUiMessage[] }
  | {
      type: "RUN_FINISHED";
      threadId: string;
      runId: string;
      outcome: Outcome;
      usage?: TokenUsage[];
      result?: { finishReason: FinishReason; structuredOutput?: unknown };
      metadata?: { code: string; reason: AbortReason };
    }
  | {
      type: "RUN_ERROR";
      message: string;
      code: string;
      metadata?: { reason?: AbortReason; retryable?: true };
      usage?: TokenUsage[];
    }
  | {
      type: "SUBAGENT_STARTED";
      subagentRunId: string;
      name: string;
      parentToolCallId: string;
      parentSubagentRunId?: string;
    }
  | { type: "SUBAGENT_FINISHED"; subagentRunId: string; outcome: { type: "success" } | { type: "suspended" } }
  | { type: "SUBAGENT_ERROR"; subagentRunId: string; message: string; code: ToolStatus };
