import type { CompletedRecord } from "../wire/records.js";
import type { ToolCallName, ToolStage, ToolStatus } from "../wire/tool-calls.js";
import type { RunView, ToolPart } from "../wire/view.js";

/** What {@link uniqueIds} adds to an id. */
const SUFFIX = /~\d+$/;

/** A tool call, as a protocol's client knows it. */
export interface Call {
  /** Unlike the provider's id, this is no other call's. */
  id: string;
  item: ToolCallName;
  /** Unset until the tool runs. */
  stage?: ToolStage;
  /** What the last record says of it. */
  status?: ToolStatus | undefined;
  /** A chat's page runs it, once a pause awaits its result. */
  inPage?: boolean;
  /** The page has given its result. The run that goes on may report that once more. */
  isAnswered?: boolean;
  /** The run has paused for it. */
  isResumed?: boolean;
  approvalId?: string;
  approved?: boolean | undefined;
}

/** One agent's calls. */
export interface CallTable {
  readonly all: Call[];
  /** Those that have not ended. */
  readonly open: Set<Call>;
  add(name: ToolCallName): Call;
  /** Takes over a call from another table. */
  adopt(call: Call): void;
  /** Returns the latest open call with this id and name that passes `test`. */
  find(name: ToolCallName, test: (call: Call) => boolean): Call | undefined;
  /** Takes the statuses in a run's last record, which has them even where the server sends no `tool_output`. */
  noteStatuses(calls: CompletedRecord["toolCalls"]): void;
}

/** Returns the function that gives an id as it is the first time, and with a suffix whenever it is taken. */
export function uniqueIds(takenIds: Iterable<string> = []): (callId: string) => string {
  const taken = new Set(takenIds);
  const counts = new Map<string, number>();
  return (callId) => {
    const base = callId || "call";
    let [id, count] = [base, counts.get(base) ?? 1];
    // An id that only looks as if it had a suffix gets a real one, so that `modelCallId` is always right.
    while (taken.has(id) || (id === base && SUFFIX.test(id))) id = `${base}~${++count}`;
    counts.set(base, count);
    taken.add(id);
    return id;
  };
}

/** Returns the model's own id of a call, from the one that {@link uniqueIds} gave it. */
export function modelCallId(id: string): string {
  return id.replace(SUFFIX, "");
}

/** Returns how a stored call has ended, or `undefined` if its stream has left it open. */
export function storedStatus(part: ToolPart, { status }: RunView): ToolStatus | undefined {
  const { state } = part;
  if (state === "ok" || state === "failed" || state === "not_run") return state;
  if (state === "finished") return status === "running" ? undefined : "unknown";
  // A view has a call as "unknown" while its sub-agent is paused.
  const goesOn = (status === "running" || status === "approval_required") && !part.inBrowser;
  return state === "unknown" && !goesOn ? state : undefined;
}

/** Returns what to show for a call that did not end well: its output if that is text, or else what is known. */
export function errorTextOf(status: Exclude<ToolStatus, "ok">, output: unknown): string {
  if (typeof output === "string" && output) return output;
  if (status === "unknown") return "The tool's result is not known. It may have had its effect.";
  return status === "failed" ? "The tool failed." : "The tool was not run.";
}

/** Returns an empty table. */
export function callTable(uniqueId: (callId: string) => string): CallTable {
  const byId = new Map<string, Call[]>();
  const table: CallTable = {
    all: [],
    open: new Set(),
    add(item) {
      const call = { id: uniqueId(item.callId), item };
      table.adopt(call);
      return call;
    },
    adopt(call) {
      table.all.push(call);
      table.open.add(call);
      byId.get(call.item.callId)?.push(call) ?? byId.set(call.item.callId, [call]);
    },
    find: ({ callId, name }, test) =>
      byId.get(callId)?.findLast((call) => call.item.name === name && table.open.has(call) && test(call)),
    noteStatuses(calls) {
      // Paired from the end, since ids are reused and the list includes the calls before a pause.
      const paired = new Set<Call>();
      for (const { callId, name, status } of calls.toReversed()) {
        const call = byId.get(callId)?.findLast((each) => each.item.name === name && !paired.has(each));
        // A call that never started may not have been sent, and is then not the finished one before it.
        if (!call || (!status && (call.stage === "finished" || !table.open.has(call)))) continue;
        paired.add(call);
        call.status = status;
      }
    },
  };
  return table;
}
