import type { CompletedRecord } from "../wire/records.js";
import type { ToolCallName, ToolStage, ToolStatus } from "../wire/tool-calls.js";

/** A tool call, as a protocol's client knows it. */
export interface Call {
  /** Unlike the provider's id, this is no other call's. */
  id: string;
  item: ToolCallName;
  /** Unset until the tool runs. */
  stage?: ToolStage;
  /** What the last record says of it. */
  status?: ToolStatus | undefined;
  /** It has asked for approval, so its result comes after a pause. */
  isResumed?: boolean;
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
    while (taken.has(id)) id = `${base}~${++count}`;
    counts.set(base, count);
    taken.add(id);
    return id;
  };
}

/** Returns a tool's name with its namespace, if it has one. */
export function qualifiedName({ name, namespace }: ToolCallName): string {
  return namespace ? `${namespace}.${name}` : name;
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
