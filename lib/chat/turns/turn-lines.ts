// What a turn's client is sent, as the journal keeps it, and the view that this adds up to.
import { applyRecords } from "../../client/reduce-run.js";
import type { Lines } from "../../lines/lines.js";
import type { ProtocolRecord } from "../../protocols/protocol.js";
import type { Decision, PageResult } from "../../protocols/requests.js";
import { decodeRecord, encodeDelta, encodeRecord } from "../../records/encode-record.js";
import { maskedError } from "../../records/to-record.js";
import type { CompletedRecord, ErrorRecord, RunOutputRecord } from "../../wire/records.js";
import { nameOf } from "../../wire/tool-calls.js";
import type { RunPart, RunView } from "../../wire/view.js";

/** A record with the boundaries before it. Most are a text delta alone, which is kept as its text. */
export type Line = string | ProtocolRecord[];

/** A client's answers to a pause. */
export interface Answers {
  decisions?: Decision[] | undefined;
  results?: PageResult[] | undefined;
}

/** How a pause ends: a run goes on from it, the user sends another message, or the user presses Stop. */
export type PauseEnding = "resumed" | "left" | "stopped";

/** The last record of a turn that was stopped while no run of it could say so. */
export const STOPPED: ErrorRecord = {
  type: "error",
  error: { ...maskedError("run_aborted").error, reason: "cancel" },
};

type AskedCall = CompletedRecord["interruptions"][number];

/** Reads a line of a run, with its LF. */
export function parseLine(text: string): Line {
  const records = text
    .slice(0, -1)
    .split("\r")
    .map(decodeRecord<ProtocolRecord>);
  const [first] = records;
  const isPlain = first?.type === "text_delta" && typeof first.delta === "string";
  return isPlain && encodeDelta(first.delta) === text ? first.delta : records;
}

/** Returns lines as they were sent. */
export function encodeLines(lines: Line[]): Lines {
  const encode = (line: Line) =>
    typeof line === "string"
      ? encodeDelta(line)
      : `${line.map((record) => encodeRecord(record).slice(0, -1)).join("\r")}\n`;
  return { text: lines.map(encode).join(""), count: lines.length };
}

/** Returns what the page shows of a turn. The boundaries keep its messages apart, whatever the options. */
export function viewOf({ view, lines }: { view?: RunView | undefined; lines: Line[] }): RunView {
  if (view) return view;
  const records = lines.flatMap((line): ProtocolRecord | ProtocolRecord[] =>
    typeof line === "string" ? { type: "text_delta", delta: line } : line,
  );
  return applyRecords(undefined, records as RunOutputRecord[]);
}

/** Returns the text that the client was sent of the latest model response in these lines. */
export function latestText(lines: Line[]): string {
  let text = "";
  for (const line of lines.flat()) {
    if (typeof line === "string") text += line;
    else if (line.type === "step_start") text = "";
    else if (line.type === "text_delta" && typeof line.delta === "string") text += line.delta;
  }
  return text;
}

/** Returns the calls that a line asks about, if it ends a run or has been replaced by a `paused` record. */
export function interruptionsIn(line: Line | undefined): AskedCall[] {
  const record = typeof line === "string" ? undefined : line?.at(-1);
  const hasCalls = record && "interruptions" in record && Array.isArray(record.interruptions);
  return hasCalls ? (record.interruptions as AskedCall[]) : [];
}

/** Returns the lines that take the place of a pause's last line. Unless the pause is resumed, they end the turn. */
export function answerPause(line: Line | undefined, answers: Answers, ending: PauseEnding): Line[] {
  const records = typeof line === "string" ? [] : (line ?? []);
  const last = records.at(-1);
  // `map` may have dropped or replaced the `completed` record.
  if (last?.type !== "completed") {
    const kept = line === undefined ? [] : [line];
    return ending === "stopped" ? [...kept, [STOPPED]] : kept;
  }
  const interruptions = interruptionsIn(line).map((call) => withAnswer(call, answers, ending));
  const boundaries = records.slice(0, -1);
  const paused: Line = [
    ...boundaries,
    { type: "paused", toolCalls: last.toolCalls, interruptions, usage: last.usage },
  ];
  if (ending === "resumed") return [paused];
  if (ending === "stopped") return [paused, [STOPPED]];
  return [paused, [{ ...last, finishReason: "stop", interruptions: [] }]];
}

/** Without a resume, no approval is granted, and a call of the page's that has no result will get none. */
function withAnswer(call: AskedCall, { decisions, results }: Answers, ending: PauseEnding) {
  const unanswered = ending === "resumed" ? undefined : false;
  if (!call.inBrowser) {
    const decision = decisions?.find(({ approvalId }) => approvalId === call.approvalId);
    return { ...call, approved: unanswered ?? decision?.approved };
  }
  const found = results?.find(({ callId }) => callId === call.callId);
  if (!found) return { ...call, approved: unanswered, result: undefined };
  const result = found.error === undefined ? { output: found.output } : { error: found.error };
  return { ...call, approved: true, result };
}

/** Restates a part that a regenerate keeps, so that the page goes on showing it. `callIds` are those of the kept calls. */
export function keptLines(part: RunPart, callIds: Set<string | undefined>): Line[] {
  if (part.type === "agent") return [[{ type: "agent_updated", agent: { name: part.name } }]];
  if (part.type !== "tool") return part.type === "file" && callIds.has(part.callId) ? [[part]] : [];
  const { output, approvalId } = part;
  const state = part.state === "awaiting_approval" ? "not_run" : part.state;
  // A call that was approved inside a sub-agent has a part of its own, but no item.
  if (!callIds.has(part.callId) && (!approvalId || state === "not_run")) return [];
  const status = state === "ok" || state === "failed" || state === "not_run" ? state : "unknown";
  return [
    [{ type: "tool_call", item: { ...nameOf(part), arguments: part.arguments } }],
    [{ type: "tool_output", item: nameOf(part), output, status }],
  ];
}
