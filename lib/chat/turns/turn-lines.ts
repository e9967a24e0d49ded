// What a turn's client is sent, as the journal keeps it, and the view that this adds up to.
import { applyRecords } from "../../client/reduce-run.js";
import type { Lines } from "../../lines/lines.js";
import type { ProtocolRecord } from "../../protocols/protocol.js";
import { decodeRecord, encodeDelta, encodeRecord } from "../../records/encode-record.js";
import type { CompletedRecord, RunOutputRecord } from "../../wire/records.js";
import { nameOf } from "../../wire/tool-calls.js";
import type { RunPart, RunView } from "../../wire/view.js";
import type { Answers, Turn } from "./facts.js";

/** A record with the boundaries before it. Most are a text delta alone, which is kept as its text. */
export type Line = string | ProtocolRecord[];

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
export function viewOf({ view, lines }: Turn): RunView {
  const records = lines.flatMap((line): ProtocolRecord | ProtocolRecord[] =>
    typeof line === "string" ? { type: "text_delta", delta: line } : line,
  );
  return view ?? applyRecords(undefined, records as RunOutputRecord[]);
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
export function interruptionsIn(line: Line | undefined): CompletedRecord["interruptions"] {
  const record = typeof line === "string" ? undefined : line?.at(-1);
  return record && "interruptions" in record && Array.isArray(record.interruptions)
    ? (record.interruptions as CompletedRecord["interruptions"])
    : [];
}

/**
 * Returns the lines that take the place of a pause's last line, once the turn has gone on from it.
 * @param isLeft no run follows, so these lines end the turn. No approval is granted, and the page may have run its calls.
 */
export function answerPause(
  line: Line | undefined,
  { decisions, results }: Answers,
  isLeft: boolean,
): Line[] {
  const last = line?.at(-1) as ProtocolRecord | undefined;
  // `map` may have dropped or replaced it.
  if (last?.type !== "completed") return line === undefined ? [] : [line];
  const interruptions = interruptionsIn(line).map((call) => {
    if (!call.inBrowser) {
      const decision = decisions?.find(({ approvalId }) => approvalId === call.approvalId);
      return { ...call, approved: isLeft ? false : decision?.approved };
    }
    const found = results?.find(({ callId }) => callId === call.callId);
    const result = found && (found.error === undefined ? { output: found.output } : { error: found.error });
    return { ...call, approved: result ? true : isLeft ? false : undefined, result };
  });
  const boundaries = (line as ProtocolRecord[]).slice(0, -1);
  const paused: Line = [
    ...boundaries,
    { type: "paused", toolCalls: last.toolCalls, interruptions, usage: last.usage },
  ];
  return isLeft ? [paused, [{ ...last, finishReason: "stop", interruptions: [] }]] : [paused];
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
