import { randomUUID } from "node:crypto";
import type { AgentInputItem } from "@openai/agents";
import type { LineKeeper } from "../lines/line-writer.js";
import { encodeValue } from "../records/encode-value.js";
import type { Run } from "../run/run.js";
import { codeOf } from "../sdk/error-codes.js";
import { toError } from "../sdk/errors.js";
import type { CompletedEvent, RunEvent, ToolCallItem, ToolOutputEvent } from "../sdk/events.js";
import { scrubOutput } from "../sdk/mcp-secrets.js";
import { isInputChecked } from "../sdk/private-members.js";
import { RESULT_UNKNOWN } from "../sdk/tools/lost-outputs.js";
import { readCall, resultOf } from "../sdk/tools/tool-items.js";
import { toPause } from "./pause.js";
import type { LatestTurn, SavedCall, SavedChat } from "./saved-chat.js";

/** How often text is saved while it streams, for a turn whose owner dies. Calls are saved at once. */
const SAVE_EVERY_MS = 1000;
/** Past a thousand records, the pause grows with the turn, so that the saves of a long one do not add up. */
const MS_PER_RECORD = 1;

/** Saves the latest turn as its run goes, and for good before the run's last record. */
export function keepTurn(chat: SavedChat, number: number, turn: LatestTurn, onDone: () => void): LineKeeper {
  let run: Run;
  let timer: NodeJS.Timeout | undefined;
  let saving: Promise<unknown> = Promise.resolve();
  let isQueued = false;
  /** The calls whose outputs may be the answer, which an output guardrail then reads. */
  let lastOutputs: SavedCall[] = [];

  /** Saves one after another. Changes that come meanwhile go together. */
  function save(): void {
    clearTimeout(timer);
    timer = undefined;
    if (isQueued) return;
    isQueued = true;
    const write = () => {
      isQueued = false;
      turn.isChecked ||= isInputChecked(run.result);
      return chat.setTurn(number, turn);
    };
    // A tool must not run unrecorded.
    saving = saving.then(write).catch((thrown) => run.fail(toError(thrown)));
  }

  function onEvent(event: RunEvent): void {
    const { calls, lines } = turn;
    if (event.type === "step_start") lastOutputs = [];
    if (event.type === "tool_call") calls.push({ at: lines.length, call: toFunctionCall(event.item) });
    else if (event.type === "tool_output") {
      const saved = calls.findLast(
        ({ call, result }) => !result && call.callId === (event.item.callId || call.callId),
      );
      if (!saved) return;
      saved.result = toFunctionResult(saved.call, event);
      lastOutputs.push(saved);
    } else return;
    save();
  }

  function endOf(event: CompletedEvent): LatestTurn["end"] {
    const { result, sdk } = run;
    if (event.interruptions.length > 0) return { pause: toPause(result, event) };
    const items = sdk.repair(result.output as AgentInputItem[]);
    // A handoff's input filter hides calls from the next agent. The next turn must know that they ran all the same.
    const kept = new Set(items.map((item) => readCall(item)?.callId));
    const filtered = turn.calls.flatMap(({ call, result }) =>
      result && !kept.has(call.callId) && !kept.has("") ? [call, result] : [],
    );
    return { items: [...filtered, ...items] };
  }

  function endOnError(error: Error): LatestTurn["end"] {
    const { inputGuardrailResults, outputGuardrailResults, state } = run.result;
    const hasTripped = ({ output }: { output: { tripwireTriggered: boolean } }) => output.tripwireTriggered;
    if (!turn.isChecked && inputGuardrailResults.some(hasTripped)) {
      Object.assign(turn, { isBlocked: true, message: { ...turn.message, content: "" } });
    }
    if (outputGuardrailResults.some(hasTripped) && state.currentAgent.toolUseBehavior !== "run_llm_again") {
      for (const saved of lastOutputs) saved.result = resultOf(saved.call, RESULT_UNKNOWN);
    }
    return { isWithdrawn: codeOf(error) === "guardrail_tripped" };
  }

  return {
    watch(given) {
      run = given;
      run.listen(onEvent);
      void run.ended.then((ending) => {
        if (ending.status === "completed")
          for (const item of ending.event.interruptions) item.approvalId = randomUUID();
      });
    },
    add(line) {
      const count = turn.lines.push(line.slice(0, -1));
      timer ??= setTimeout(save, Math.max(SAVE_EVERY_MS, count * MS_PER_RECORD));
    },
    async commit(event, lastLine) {
      try {
        clearTimeout(timer);
        await saving;
        // After the lease ran out, another instance may have moved the chat on, or deleted it.
        const isLost = event.type === "error" && codeOf(event.error) === "run_lost";
        if (isLost && (await chat.getHead()).run !== number) return void (await chat.deleteTurn(number));
        turn.isChecked ||= isInputChecked(run.result);
        const end = event.type === "completed" ? endOf(event) : endOnError(event.error);
        const lines = lastLine ? [...turn.lines, lastLine.slice(0, -1)] : turn.lines;
        await chat.setTurn(number, { ...turn, lines, end });
      } finally {
        onDone();
      }
    },
  };
}

/**
 * Every provider takes a function call back as it is. A hosted call needs its reasoning item, and a program's call
 * its program, and a turn that broke off may have neither.
 */
function toFunctionCall({ rawItem, callId, name, arguments: args }: ToolCallItem): SavedCall["call"] {
  if (rawItem.type !== "function_call")
    return {
      type: "function_call",
      callId: callId || randomUUID(),
      name,
      arguments: encodeValue({ input: args }, 0) ?? "{}",
    };
  const { id: _, caller: __, ...call } = rawItem;
  return call;
}

function toFunctionResult(
  call: SavedCall["call"],
  { item, output, status }: ToolOutputEvent,
): AgentInputItem {
  if (item.rawItem.type === "function_call_result") {
    const { id: _, caller: __, ...result } = item.rawItem;
    return result;
  }
  // An image as text would only fill the model's context.
  const isImage = item.kind === "computer" || item.name === "image_generation_call";
  return resultOf(
    call,
    encodeValue({ status, output: isImage ? undefined : scrubOutput(item, output) }, 0) as string,
  );
}
