import type { AgentInputItem } from "@openai/agents";
import type { FileEvent, LiveEvent, ToolOutputEvent } from "../events.js";

type InlineFile = Pick<FileEvent, "mediaType" | "filename"> & { base64: string };

/** The files that a tool has returned, as opposed to those that the model has generated. */
export const toolFiles = new WeakSet<FileEvent>();
/** By a file's bytes: the SDK's own text of them. A chat finds that text in its history, and stores it only once. */
const base64Texts = new WeakMap<Uint8Array, string>();

/** Returns an event for each file in a call's output. Its bytes are decoded only if someone reads them. */
export function fileEvents({ item: { callId, kind, rawItem } }: ToolOutputEvent): FileEvent[] {
  return filesIn(rawItem).flatMap((file) => {
    if (!file) return [];
    const { base64, ...fields } = file;
    const event: FileEvent = {
      type: "file",
      ...fields,
      callId,
      get data() {
        const data = Buffer.from(base64, "base64");
        base64Texts.set(data, base64);
        return data;
      },
    };
    if (kind !== "hosted") toolFiles.add(event);
    return event;
  });
}

/** Returns an event as a reader with `emitFiles` gets it: a file has its bytes, and an output no longer does. */
export function withFilesApart(event: LiveEvent): LiveEvent {
  if (event.type === "file") return { ...event };
  if (event.type === "tool_progress" && event.event) return { ...event, event: withFilesApart(event.event) };
  if (event.type !== "tool_output") return event;
  const files = filesIn(event.item.rawItem);
  if (!files.some(Boolean)) return event;
  if (event.item.kind === "hosted") return { ...event, output: undefined };
  const strip = (part: { type: string } | undefined, index: number) =>
    part && files[index] ? { type: part.type } : part;
  return {
    ...event,
    output: Array.isArray(event.output) ? event.output.map(strip) : strip(event.output as never, 0),
  };
}

/** Returns a file as a `data:` URL. */
export function dataUrlOf({ mediaType, data }: FileEvent): string {
  return `data:${mediaType};base64,${base64Texts.get(data) ?? Buffer.from(data).toString("base64")}`;
}

/** Returns one entry for each part of a result. A part that is text, a link or a file's id gives `undefined`. */
function filesIn(raw: AgentInputItem): (InlineFile | undefined)[] {
  if (raw.type === "hosted_tool_call" && raw.providerData?.type === "image_generation_call" && raw.output) {
    return [{ mediaType: `image/${raw.providerData.output_format ?? "png"}`, base64: raw.output }];
  }
  if (raw.type !== "function_call_result" || !Array.isArray(raw.output)) return [];
  return raw.output.map((part) => {
    const { image, file, filename } = part as { image?: unknown; file?: unknown; filename?: string };
    const url = String(image ?? file);
    const [start, mediaType] = /^data:([^,]+);base64,/.exec(url) ?? [];
    return mediaType
      ? { mediaType, ...(filename && { filename }), base64: url.slice(start?.length) }
      : undefined;
  });
}
