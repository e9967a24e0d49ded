import type { Citation } from "../../wire/answer.js";

type Fields = Record<string, unknown>;

/** Reads an annotation of Responses or Chat Completions; `undefined` if it cites neither a URL nor a file. */
export function readAnnotation(annotation: unknown): Citation | undefined {
  const { url, title, file_id, filename, container_id, start_index, end_index }: Fields = {
    ...(annotation as Fields),
    ...(annotation as { url_citation?: Fields } | null)?.url_citation,
  };
  const span = only("number", { start: start_index, end: end_index });
  if (typeof url === "string") return { kind: "url", url, ...only("string", { title }), ...span };
  if (typeof file_id !== "string") return undefined;
  return {
    kind: "file",
    fileId: file_id,
    ...only("string", { filename, containerId: container_id }),
    ...span,
  };
}

function only(type: "string" | "number", fields: Fields): object {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => typeof value === type));
}
