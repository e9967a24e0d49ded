import type { Call } from "../protocol/calls.js";
import type { PartListener, SubAgentListener } from "../protocol/parts.js";
import { nameOf } from "../wire/tool-calls.js";
import type { RunPart, TextPart, ToolPart } from "../wire/view.js";
import type { ToolProgressData } from "./chunks.js";

/** A part is replaced whole, so a large one is sent again only once it has grown by this fraction of its size. */
const GROWTH = 1 / 32;
/** Up to this many characters, every change is sent. */
const SMALL = 2048;

/** Keeps one `data-tool-progress` part for each call that reports, and sends it again as it changes. */
export function toolProgress(
  send: (id: string, data: ToolProgressData) => void,
): Pick<PartListener, "report" | "subAgentStart"> {
  const byCall = new WeakMap<Call, ToolProgressData>();
  const dataOf = (call: Call): ToolProgressData => {
    if (!byCall.has(call)) byCall.set(call, { toolCallId: call.id });
    return byCall.get(call) as ToolProgressData;
  };

  return {
    report: (call, data) => send(call.id, Object.assign(dataOf(call), { data })),
    subAgentStart(call) {
      const data = dataOf(call);
      let [size, unsent] = [0, 0];
      const flush = (): void => {
        if (unsent > 0) send(call.id, data);
        unsent = 0;
      };
      const onChange = (change: unknown): void => {
        const { length } = typeof change === "string" ? change : JSON.stringify([change]);
        size += length;
        unsent += length;
        if (size <= SMALL || unsent >= size * GROWTH) flush();
      };
      data.parts ??= [];
      return { ...collect(data.parts, onChange), end: flush };
    },
  };
}

/** Builds a sub-agent's parts in place. */
function collect(parts: RunPart[], onChange: (change: unknown) => void): SubAgentListener {
  const tools = new WeakMap<Call, ToolPart>();
  let text: { text: string };
  const change = (call: Call, fields: Partial<ToolPart>): void => {
    Object.assign(tools.get(call) as ToolPart, fields);
    onChange(fields);
  };
  return {
    textStart(type) {
      const part: RunPart = type === "text" ? { type, text: "", citations: [] } : { type, text: "" };
      parts.push(part);
      text = part;
    },
    textDelta(delta) {
      text.text += delta;
      onChange(delta);
    },
    textEnd() {},
    citation(citation) {
      parts.findLast((part): part is TextPart => part.type === "text")?.citations.push(citation) ??
        parts.push({ type: "text", text: "", citations: [citation] });
      onChange(citation);
    },
    agent: (name) => onChange(parts[parts.push({ type: "agent", name }) - 1]),
    callStart(call) {
      const part: ToolPart = { type: "tool", ...nameOf(call.item), state: "preparing" };
      tools.set(call, part);
      parts.push(part);
      onChange(part);
    },
    callInput: (call, input) => change(call, { state: "running", arguments: input }),
    report: (call, data) => change(call, { data }),
    callEnd: (call, state, output) => change(call, { state, output }),
    subAgentStart(call) {
      const part = tools.get(call) as ToolPart;
      part.parts ??= [];
      return collect(part.parts, onChange);
    },
    end() {},
  };
}
