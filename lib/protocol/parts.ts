import { quote } from "../records/encode-record.js";
import type { Citation } from "../wire/answer.js";
import type {
  CompletedRecord,
  ErrorRecord,
  PausedRecord,
  ResumedBoundary,
  ToolProgressRecord,
} from "../wire/records.js";
import type { ToolCallName, ToolStatus } from "../wire/tool-calls.js";
import { type Call, type CallTable, callTable } from "./calls.js";
import type { ProtocolRecord } from "./protocol.js";

/** The two kinds of part that stream. */
export type TextKind = "text" | "reasoning";

/** Hears of one agent's parts. Each part is started before it is used, and ended exactly once. */
export interface PartListener {
  /** The model's next response begins. Every call of the one before has its input by now. */
  step?(): void;
  textStart(kind: TextKind): void;
  textDelta(delta: string): void;
  textEnd(kind: TextKind): void;
  citation(citation: Citation): void;
  agent(name: string): void;
  callStart(call: Call): void;
  /** A piece of the arguments' JSON. */
  callDelta?(call: Call, delta: string): void;
  /** The arguments are whole. They are `{}` where the server does not send them. */
  callInput(call: Call, input: unknown): void;
  report(call: Call, data: unknown): void;
  callEnd(call: Call, status: ToolStatus, output: unknown): void;
  /** The run goes on from this call's approval. Its start was in an earlier response. */
  callResumed?(call: Call, input: unknown): void;
  /** The call's sub-agent has its first event, or its first since a pause. */
  subAgentStart(call: Call): SubAgentListener;
}

/** Hears of a sub-agent's parts, and of its end. */
export interface SubAgentListener extends PartListener {
  /** @param status is unset if the sub-agent has paused. */
  end(status: ToolStatus | undefined): void;
}

/** A call that awaits approval, or that did before its turn went on. */
export interface Approval {
  call: Call;
  approvalId: string;
}

/** One agent's records, as parts with a start and an end. */
export interface Parts {
  /** Takes any record but `paused`, `completed` and `error`. */
  add(record: ProtocolRecord): void;
  /**
   * Ends every part but the calls that go on after a pause. Returns those that await approval.
   * @param beforeNewCalls is called before approvals inside a sub-agent get calls beside the sub-agent's own.
   */
  end(record: PausedRecord | CompletedRecord | ErrorRecord, beforeNewCalls?: () => void): Approval[];
}

/** What a sub-agent's parts add. */
interface Level extends Parts {
  listener: PartListener;
  calls: CallTable;
  close(goesOn: (call: Call) => boolean): void;
}

/** Returns the function that gives the JSON of `message` with a `delta`. Nearly every message is one of these. */
export function withDelta<TMessage extends { delta: string }>(
  message: TMessage extends unknown ? Omit<TMessage, "delta"> : never,
): (delta: string) => string {
  const start = `${JSON.stringify(message).slice(0, -1)},"delta":`;
  return (delta) => `${start}${quote(delta)}}`;
}

/** Deeper than any real chain of sub-agents, and shallow enough for the stack. */
const MAX_DEPTH = 100;

/**
 * Returns the state machine that both protocols share.
 *
 * @param uniqueId gives each call an id that no other has.
 * @param showsInnerCalls the client has a sub-agent's calls as calls. Otherwise an approval inside one gets a call at the top.
 */
export function followParts(
  root: PartListener,
  uniqueId: (callId: string) => string,
  showsInnerCalls: boolean,
): Parts {
  const top = level(root, 0);
  return top;

  function level(listener: PartListener, depth: number): Level {
    const calls = callTable(depth === 0 || showsInnerCalls ? uniqueId : String);
    const subAgents = new Map<Call, Level>();
    let openText: TextKind | undefined;
    /** Some text has streamed since the last pause. */
    let hasText = false;
    /** The calls whose input has not been given yet. */
    const preparing = new Set<Call>();

    function endText(): void {
      if (openText) listener.textEnd(openText);
      openText = undefined;
    }

    function addText(kind: TextKind, delta: unknown): void {
      if (typeof delta !== "string" || !delta) return;
      if (openText !== kind) {
        endText();
        listener.textStart(kind);
        openText = kind;
      }
      hasText ||= kind === "text";
      listener.textDelta(delta);
    }

    function start(name: ToolCallName): Call {
      endText();
      const call = calls.add(name);
      preparing.add(call);
      listener.callStart(call);
      return call;
    }

    function giveInput(call: Call, input?: unknown): void {
      if (preparing.delete(call)) listener.callInput(call, input === undefined ? {} : input);
    }

    function endSubAgent(call: Call, status: ToolStatus | undefined): void {
      const inner = subAgents.get(call);
      if (!inner) return;
      inner.close(() => status === undefined);
      (inner.listener as SubAgentListener).end(status);
      subAgents.delete(call);
      // The calls that a paused sub-agent leaves open get their results from the top.
      if (status === undefined && showsInnerCalls) for (const open of inner.calls.open) calls.adopt(open);
    }

    function finish(call: Call, status: ToolStatus, output?: unknown): void {
      giveInput(call);
      endSubAgent(call, status);
      calls.open.delete(call);
      listener.callEnd(call, call.approved === false ? "not_run" : status, output);
    }

    function addProgress({ item, stage, delta, event, ...rest }: ToolProgressRecord): void {
      // Without `tool_output`, an earlier call with the same id is still open, and a new start is not its own.
      const isOwn = (open: Call) =>
        stage === "preparing"
          ? preparing.has(open) && !open.stage
          : stage === "finished" || open.stage !== "finished";
      const call = calls.find(item, isOwn) ?? start(item);
      if (stage === "preparing") {
        if (typeof delta === "string" && item.kind === "function") listener.callDelta?.(call, delta);
        return;
      }
      call.stage = stage;
      // A tool at the provider runs before its call is sent.
      if (item.kind === "function") giveInput(call);
      if ("data" in rest) listener.report(call, rest.data);
      if (stage === "finished") subAgents.get(call)?.add({ type: "step_start" });
      if (!event || depth >= MAX_DEPTH || (depth === 0 && takeResumedInside(event))) return;
      if (!subAgents.has(call)) subAgents.set(call, level(listener.subAgentStart(call), depth + 1));
      subAgents.get(call)?.add(event);
    }

    /** Ends a call at the top from the sub-agent's record of it. Returns whether that is all there is to do. */
    function takeResumedInside(event: ProtocolRecord): boolean {
      if (event.type === "tool_progress" && event.event) return takeResumedInside(event.event);
      const call =
        "item" in event && event.item && calls.find(event.item, ({ isResumed }) => isResumed === true);
      if (call && event.type === "tool_output") finish(call, event.status, event.output);
      return Boolean(call) && showsInnerCalls;
    }

    function resume({ finished, running, interruptions }: ResumedBoundary): void {
      // A chat's turn is one sequence, in which the calls before the pause have been seen.
      if (calls.all.length > 0) return;
      for (const callId of finished) uniqueId(callId);
      for (const name of running) calls.add(name);
      for (const { approved, arguments: input, ...name } of interruptions) {
        const call = Object.assign(calls.add(name), { approved, isResumed: true });
        if (input !== undefined && running.length === 0) listener.callResumed?.(call, input);
      }
    }

    function add(record: ProtocolRecord): void {
      if (record.type === "text_delta") addText("text", record.delta);
      else if (record.type === "reasoning_delta") addText("reasoning", record.delta);
      else if (record.type === "message_start") endText();
      else if (record.type === "step_start") {
        endText();
        for (const call of preparing) giveInput(call);
        listener.step?.();
      } else if (record.type === "resumed") resume(record);
      // `map` may have left out any field.
      else if (record.type === "citation" && record.citation) listener.citation(record.citation);
      else if (record.type === "agent_updated" && record.agent) {
        endText();
        listener.agent(record.agent.name);
      } else if ("item" in record && typeof record.item?.callId === "string") addToolRecord(record);
    }

    function addToolRecord(record: Extract<ProtocolRecord, { item: unknown }>): void {
      if (record.type === "tool_progress") addProgress(record);
      else if (record.type === "tool_call") {
        const call = calls.find(record.item, (open) => preparing.has(open)) ?? start(record.item);
        giveInput(call, record.item.arguments);
      } else if (record.type === "tool_output") {
        finish(
          calls.find(record.item, () => true) ?? start(record.item),
          record.status ?? "ok",
          record.output,
        );
      }
    }

    function close(goesOn: (call: Call) => boolean): void {
      endText();
      for (const call of [...calls.open]) {
        if (!goesOn(call)) finish(call, call.status ?? "unknown");
        else {
          giveInput(call);
          endSubAgent(call, undefined);
        }
      }
    }

    function end(
      record: PausedRecord | CompletedRecord | ErrorRecord,
      beforeNewCalls?: () => void,
    ): Approval[] {
      const { toolCalls = [], interruptions = [] } = record as Partial<PausedRecord>;
      calls.noteStatuses(toolCalls);
      for (const asked of interruptions) {
        const call = calls.find(asked, () => true);
        if (call) giveInput(call, asked.arguments);
      }
      const isPause = interruptions.length > 0;
      close((call) => isPause && !call.status);
      if (record.type === "completed" && (record.answeredByTool || !hasText))
        addText("text", record.finalOutput);
      endText();
      hasText = false;

      const taken = new Set<Call>();
      const found = interruptions.map((asked) => {
        const call = calls.find(asked, (open) => !taken.has(open));
        return call && taken.add(call) && call;
      });
      if (found.includes(undefined) && calls.open.size > taken.size) beforeNewCalls?.();
      return interruptions.map((asked, index) => {
        const call = found[index] ?? start(asked);
        giveInput(call, asked.arguments);
        Object.assign(call, { approved: asked.approved, isResumed: true });
        return { call, approvalId: asked.approvalId ?? asked.callId };
      });
    }

    return { listener, calls, add, end, close };
  }
}
