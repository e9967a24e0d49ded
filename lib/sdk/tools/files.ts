import type { AgentInputItem } from "@openai/agents";
import type { FileEvent, LiveEvent, ToolOutputEvent } from "../events.js";

type InlineFile = Pick<FileEvent, "mediaType" | "filename"> & { base64: string };

/** The files that a tool has returned, as opposed to those that the model has generated. */
export const toolFiles = new WeakSet<FileEvent>();
/** By a file's bytes: the base64 text that they were decoded from, so that the file's URL has the very text of the history. */
const base64Texts = new WeakMap<Uint8Array, string>();

/** Returns an event for each file in a call's output. Its bytes are decoded only if someone reads them. */
export function fileEvents({ item: { callId, kind, rawItem } }: ToolOutputEvent): FileEvent[] {
  const events: FileEvent[] = [];
  for (const file of filesIn(rawItem)) {
    if (!file) continue;
    const event = toFileEvent(file, callId);
    if (kind !== "hosted") toolFiles.add(event);
    events.push(event);
  }
  return events;
}

function toFileEvent({ base64, ...fields }: InlineFile, callId: string): FileEvent {
  return {
    type: "file",
    ...fields,
    callId,
    get data() {
      const data = Buffer.from(base64, "base64");
      base64Texts.set(data, base64);
      return data;
    },
  };
}

/** Returns an event as a reader with `emitFiles` gets it: a file has its bytes, and an output no longer does. */
export function withFilesApart(event: LiveEvent): LiveEvent {
  // The copy reads the `data` getter, which decodes the bytes.
  if (event.type === "file") return { ...event };
  if (event.type === "tool_progress" && event.event) return { ...event, event: withFilesApart(event.event) };
  return event.type === "tool_output" ? withoutFiles(event) : event;
}

/** Leaves only its `type` of each part of an output that is a file. */
function withoutFiles(event: ToolOutputEvent): ToolOutputEvent {
  const files = filesIn(event.item.rawItem);
  if (!files.some(Boolean)) return event;
  if (event.item.kind === "hosted") return { ...event, output: undefined };

  function strip(part: unknown, index: number): unknown {
    return part && files[index] ? { type: (part as { type: string }).type } : part;
  }
  const output = Array.isArray(event.output) ? event.output.map(strip) : strip(event.output, 0);
  return { ...event, output };
}

/** Returns a file as a `data:` URL. */
export function dataUrlOf({ mediaType, data }: FileEvent): string {
  const base64 = base64Texts.get(data) ?? Buffer.from(data).toString("base64");
  return `data:${mediaType};base64,${base64}`;
}

/** Returns one entry for each part of a result. A part that is text, a link or a file's id gives `undefined`. */
function filesIn(raw: AgentInputItem): (InlineFile | undefined)[] {
  if (raw.type === "hosted_tool_call" && raw.providerData?.type === "image_generation_call" && raw.output) {
    return [{ mediaType: `image/${raw.providerData.output_format ?? "png"}`, base64: raw.output }];
  }
  if (raw.type !== "function_call_result" || !Array.isArray(raw.output)) return [];
  return raw.output.map(fileInPart);
}

function fileInPart(part: object): InlineFile | undefined {
  const { image, file, filename } = part as { image?: unknown; file?: unknown; filename?: string };
  const url = String(image ?? file);
  const [prefix, mediaType] = /^data:([^,]+);base64,/.exec(url) ?? [];
  if (!prefix || !mediaType) return undefined;
  return { mediaType, ...(filename && { filename }), base64: url.slice(prefix.length) };
}
