import type { LiveRecord } from "../../wire/records.js";
import type { Call, PartListener } from "../part-listener.js";
import type { ToolProgressData } from "./chunks.js";

/** A part is replaced whole, so a large one is sent again only once it has grown by this fraction of its size. */
const GROWTH = 1 / 32;
/** Up to this many characters, every change is sent. */
const SMALL = 2048;

interface Progress {
  data: ToolProgressData;
  /** The characters of the sub-agent's records so far. */
  size: number;
  /** How many of those the client does not have. */
  unsent: number;
}

/** Keeps one `data-tool-progress` part for each call that reports, and sends it again as it changes. */
export function toolProgress(
  send: (data: ToolProgressData) => void,
): Required<Pick<PartListener, "report" | "subAgentParts">> {
  const byCall = new WeakMap<Call, Progress>();

  function progressOf(call: Call): Progress {
    let progress = byCall.get(call);
    if (!progress) {
      progress = { data: { toolCallId: call.id }, size: 0, unsent: 0 };
      byCall.set(call, progress);
    }
    return progress;
  }

  return {
    report(call, report) {
      const { data } = progressOf(call);
      data.data = report;
      send(data);
    },
    subAgentParts(call, parts, cause) {
      const progress = progressOf(call);
      progress.data.parts = parts;
      if (cause) {
        const size = sizeOf(cause);
        progress.size += size;
        progress.unsent += size;
        if (progress.size > SMALL && progress.unsent < progress.size * GROWTH) return;
      }
      progress.unsent = 0;
      send(progress.data);
    },
  };
}

function sizeOf(record: LiveRecord): number {
  const isDelta = "delta" in record && typeof record.delta === "string";
  return isDelta ? (record.delta as string).length : JSON.stringify(record).length;
}
