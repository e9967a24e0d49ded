import { quote } from "../records/encode-record.js";
import type { Citation } from "../wire/answer.js";
import type {
  CompletedRecord,
  ErrorRecord,
  FileRecord,
  PausedRecord,
  ResumedBoundary,
  ToolProgressRecord,
} from "../wire/records.js";
import type { ToolCallName, ToolStatus } from "../wire/tool-calls.js";
import { type Call, type CallTable, callTable } from "./calls.js";
import type { ProtocolRecord, ProtocolResponse } from "./protocol.js";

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
  file(file: FileRecord): void;
  agent(name: string): void;
  callStart(call: Call): void;
  /** A piece of the arguments' JSON. */
  callDelta?(call: Call, delta: string): void;
  /**
   * The arguments are whole. They are `{}` where the server does not send them.
   * @param isAwaited the page should now run this call. Any other call of the page's is ended at once.
   */
  callInput(call: Call, input: unknown, isAwaited?: boolean): void;
  report(call: Call, data: unknown): void;
  callEnd(call: Call, status: ToolStatus, output: unknown): void;
  /** The run goes on from this call's approval. Its start was in an earlier response. */
  callResumed?(call: Call, input: unknown): void;
  /** The call's sub-agent has its first event, or its first since a pause. */
  subAgentStart(call: Call): SubAgentListener | SubAgentReader;
}

/** Hears of a sub-agent's parts, and of its end. */
export interface SubAgentListener extends PartListener {
  /** @param status is unset if the sub-agent has paused. */
  end(status: ToolStatus | undefined): void;
}

/** Takes a sub-agent's records as they are, for a client that does not have its calls as calls. */
export interface SubAgentReader extends Pick<SubAgentListener, "end"> {
  add(record: ProtocolRecord): void;
}

/** A record that ends a run. */
export type Ending = PausedRecord | CompletedRecord | ErrorRecord;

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
  end(record: Ending, beforeNewCalls?: () => void): Approval[];
}

/** The parts of the run's own agent, or of a sub-agent. */
interface Level extends Parts {
  calls: CallTable;
  /** The calls whose input has not been given yet. */
  preparing: Set<Call>;
  close(goesOn: (call: Call) => boolean): void;
}

type Asked = PausedRecord["interruptions"][number];

/** Returns whether a record ends a run. */
export function isEnding(record: ProtocolRecord): record is Ending {
  return record.type === "paused" || record.type === "completed" || record.type === "error";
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
 */
export function followParts(
  root: PartListener,
  uniqueId: (callId: string) => string,
  response: Pick<ProtocolResponse<unknown>, "isTurn" | "position" | "after">,
): Parts {
  /** The calls that the latest ending has asked about, at any depth. */
  let interruptions: Asked[] = [];
  return level(root, 0);

  function level(listener: PartListener, depth: number): Level {
    const calls = callTable(uniqueId);
    const subAgents = new Map<Call, SubAgentReader>();
    const preparing = new Set<Call>();
    /** The arguments of the page's calls, which are held back until a pause awaits them. */
    const heldInputs = new WeakMap<Call, unknown>();
    let openText: TextKind | undefined;
    /** Some text has streamed since the last pause. */
    let hasText = false;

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
      call.inPage = response.isTurn && name.inBrowser;
      preparing.add(call);
      listener.callStart(call);
      return call;
    }

    function giveInput(call: Call, input: unknown = {}): void {
      if (!call.inPage && preparing.delete(call)) listener.callInput(call, input);
    }

    function startSubAgent(call: Call): SubAgentReader {
      const heard = listener.subAgentStart(call);
      if ("add" in heard) {
        const add = (record: ProtocolRecord) => {
          endCallFromSubAgent(record);
          heard.add(record);
        };
        return { add, end: heard.end };
      }
      const inner = level(heard, depth + 1);
      return {
        add: (record) => (depth === 0 && endCallFromSubAgent(record)) || inner.add(record),
        end(status) {
          inner.close(() => status === undefined);
          heard.end(status);
          // The calls that a paused sub-agent leaves open get their results from the top.
          for (const open of inner.calls.open) calls.adopt(open);
          for (const held of inner.preparing) preparing.add(held);
        },
      };
    }

    function endSubAgent(call: Call, status: ToolStatus | undefined): void {
      subAgents.get(call)?.end(status);
      subAgents.delete(call);
    }

    function finish(call: Call, status: ToolStatus, output?: unknown): void {
      if (preparing.delete(call)) listener.callInput(call, heldInputs.get(call) ?? {});
      endSubAgent(call, status);
      calls.open.delete(call);
      if (!call.isAnswered) listener.callEnd(call, call.approved === false ? "not_run" : status, output);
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
      if (!event || depth >= MAX_DEPTH) return;
      if (!subAgents.has(call)) subAgents.set(call, startSubAgent(call));
      subAgents.get(call)?.add(event);
    }

    /** A call that paused inside a sub-agent is at the top by now. Returns whether this record is about such a call. */
    function endCallFromSubAgent(event: ProtocolRecord): boolean {
      if (event.type === "tool_progress" && event.event) return endCallFromSubAgent(event.event);
      const call =
        "item" in event && event.item && calls.find(event.item, ({ isResumed }) => isResumed === true);
      if (call && event.type === "tool_output") finish(call, event.status, event.output);
      return Boolean(call);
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
        // The model goes on without a pause, so a call of the page's has been turned down.
        for (const call of preparing) call.inPage ? finish(call, "not_run") : giveInput(call);
        listener.step?.();
      } else if (record.type === "resumed") resume(record);
      // `map` may have left out any field.
      else if (record.type === "citation" && record.citation) listener.citation(record.citation);
      else if (record.type === "file" && typeof record.url === "string") {
        endText();
        listener.file(record);
      } else if (record.type === "agent_updated" && record.agent) {
        endText();
        listener.agent(record.agent.name);
      } else if ("item" in record && typeof record.item?.callId === "string") addToolRecord(record);
    }

    function addToolRecord(record: Extract<ProtocolRecord, { item: unknown }>): void {
      if (record.type === "tool_progress") addProgress(record);
      else if (record.type === "tool_call") {
        const call = calls.find(record.item, (open) => preparing.has(open)) ?? start(record.item);
        if (call.inPage) heldInputs.set(call, record.item.arguments);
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
          const { callId, name } = call.item;
          giveInput(
            call,
            interruptions.find((each) => each.callId === callId && each.name === name)?.arguments,
          );
          endSubAgent(call, undefined);
        }
      }
    }

    /** @param isAwaited this response leaves its client at this pause, or an earlier one did. */
    function pauseFor(
      call: Call,
      { arguments: input = {}, approved, result }: Asked,
      isAwaited: boolean,
    ): Call {
      call.isResumed = true;
      if (!call.inPage) {
        giveInput(call, input);
        return Object.assign(call, { approved });
      }
      heldInputs.set(call, input);
      if (result) {
        finish(call, result.error === undefined ? "ok" : "failed", result.error ?? result.output);
        call.isAnswered = true;
        calls.open.add(call);
      } else if (isAwaited && preparing.delete(call)) listener.callInput(call, input, true);
      return call;
    }

    function end(record: Ending, beforeNewCalls?: () => void): Approval[] {
      interruptions = (record as Partial<PausedRecord>).interruptions ?? [];
      calls.noteStatuses((record as Partial<PausedRecord>).toolCalls ?? []);
      close((call) => interruptions.length > 0 && !call.status);
      if (record.type === "completed" && (record.answeredByTool || !hasText))
        addText("text", record.finalOutput);
      endText();
      hasText = false;

      const isAwaited = record.type === "completed" || response.position <= response.after;
      const taken = new Set<Call>();
      const found = interruptions.map((asked) => {
        const call = calls.find(asked, (open) => !taken.has(open));
        return call && taken.add(call) && pauseFor(call, asked, isAwaited);
      });
      if (found.includes(undefined) && calls.open.size > taken.size) beforeNewCalls?.();
      return interruptions.flatMap((asked, index) => {
        const call = found[index] ?? pauseFor(start(asked), asked, isAwaited);
        return call.inPage ? [] : { call, approvalId: asked.approvalId ?? asked.callId };
      });
    }

    return { calls, preparing, add, end, close };
  }
}
