import type { Citation } from "../../wire/answer.js";

type Fields = Record<string, unknown>;

/** Reads an annotation of Responses or Chat Completions; `undefined` if it cites neither a URL nor a file. */
export function readAnnotation(annotation: unknown): Citation | undefined {
  // Chat Completions puts the fields one level down.
  const nested = (annotation as { url_citation?: Fields } | null)?.url_citation;
  const fields: Fields = { ...(annotation as Fields), ...nested };
  const { url, title, file_id, filename, container_id, start_index, end_index } = fields;
  const span = fieldsOfType("number", { start: start_index, end: end_index });
  if (typeof url === "string") return { kind: "url", url, ...fieldsOfType("string", { title }), ...span };
  if (typeof file_id !== "string") return undefined;
  return {
    kind: "file",
    fileId: file_id,
    ...fieldsOfType("string", { filename, containerId: container_id }),
    ...span,
  };
}

function fieldsOfType(type: "string" | "number", fields: Fields): object {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => typeof value === type));
}
