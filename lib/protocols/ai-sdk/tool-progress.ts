import { draftOf } from "../../client/draft.js";
import { addRecord, innermost, settle } from "../../client/parts.js";
import type { LiveRecord } from "../../wire/records.js";
import type { RunPart } from "../../wire/view.js";
import type { Call } from "../calls.js";
import type { PartListener } from "../parts.js";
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
      const draft = draftOf({ parts: data.parts, earlier: data.parts?.length });
      let [size, unsent] = [0, 0];
      const flush = (parts: RunPart[]): void => {
        send(call.id, Object.assign(data, { parts }));
        unsent = 0;
      };
      return {
        add(given) {
          const record = given as LiveRecord;
          addRecord(draft, record);
          const { length } = (innermost(record) as { delta?: string }).delta ?? JSON.stringify(record);
          size += length;
          unsent += length;
          if (size <= SMALL || unsent >= size * GROWTH) flush(draft.parts);
        },
        end: (status) => flush(status ? settle(draft.parts) : draft.parts),
      };
    },
  };
}
