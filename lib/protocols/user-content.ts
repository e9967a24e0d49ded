// The content of a user's message: as a page posts it, as the SDK takes it, and as a page shows it again.
import type { UserMessageItem } from "@openai/agents";
import { dataUrlAt, type Fields, LIMITS, listAt, objectAt } from "./fields.js";
import { refusal } from "./refusal.js";

/** Text, or the SDK's parts. */
export type UserContent = UserMessageItem["content"];

/** A part of a stored user's message. */
export type UserPart =
  { type: "text"; text: string } | { type: "file"; mediaType: string; url: string; filename?: string };

/** For each type of part: the field that has its content, and the other fields that are kept if they are text. */
const PART_FIELDS = new Map<unknown, [content: string, ...others: string[]]>([
  ["input_text", ["text"]],
  ["input_image", ["image", "detail"]],
  ["input_file", ["file", "filename"]],
  ["audio", ["audio", "format", "transcript"]],
]);

/** Returns the SDK's part for a file that a page has posted. */
export function filePart(givenUrl: unknown, filename: unknown, field: string): Fields {
  const url = dataUrlAt(givenUrl, field);
  if (url.startsWith("data:image/")) return { type: "input_image", image: url };
  return { type: "input_file", file: url, filename: typeof filename === "string" ? filename : "file" };
}

/** Returns whether a part is text with nothing to read in it. */
export function isBlankText({ text }: Fields): boolean {
  return typeof text === "string" && text.trim() === "";
}

/** Returns the content that these parts make, for {@link checkContent}. One text alone becomes a string. */
export function joinParts(parts: Fields[]): unknown {
  // A page sends blank text beside a file, and providers refuse that.
  const filled = parts.filter((part) => !isBlankText(part));
  const kept = filled.length > 0 ? filled : parts;
  const [first] = kept;
  return kept.length === 1 && first?.type === "input_text" ? first.text : kept;
}

/** Returns a copy of a message's content with only the fields that we know, or refuses it. */
export function checkContent(content: unknown): UserContent {
  if (typeof content === "string") {
    checkSize([{ type: "input_text", text: content }]);
    return content;
  }
  if (!Array.isArray(content))
    throw refusal("invalid_request", "message.content must be text or a list of parts.");
  const parts = listAt(content, "message.content", LIMITS.parts).map(checkPart);
  checkSize(parts);
  return parts as unknown as UserContent;
}

/** Returns the parts of a stored message that a page can show. */
export function userParts(content: UserContent): UserPart[] {
  if (typeof content === "string") return [{ type: "text", text: content }];
  return content.flatMap((part): UserPart | [] => {
    if (part.type === "input_text") return { type: "text", text: part.text };
    if (part.type === "input_image" && typeof part.image === "string")
      return storedFile(part.image, "image/*", undefined);
    if (part.type === "input_file" && typeof part.file === "string")
      return storedFile(part.file, "application/octet-stream", part.filename);
    return [];
  });
}

function storedFile(url: string, defaultType: string, filename: string | undefined): UserPart {
  const mediaType = /^data:([^;,]+)/.exec(url)?.[1] ?? defaultType;
  return { type: "file", mediaType, url, ...(filename !== undefined && { filename }) };
}

function checkSize(parts: Record<string, string>[]): void {
  const text = parts.map((part) => part.text ?? "").join("");
  if (text.length > LIMITS.textLength)
    throw refusal("too_large", `A message can have at most ${LIMITS.textLength} characters of text.`);
  const isOnlyText = parts.every((part) => part.type === "input_text");
  if (isOnlyText && text.trim() === "") throw refusal("invalid_request", "The message is blank.");

  const values = parts.flatMap((part) => Object.values(part));
  const length = values.reduce((sum, value) => sum + value.length, 0);
  if (length > LIMITS.contentLength) {
    const message = `A message can have at most ${LIMITS.contentLength} characters with its files.`;
    throw refusal("too_large", message);
  }
}

/** Copies the fields that we know. A file's id, a URL or `providerData` would act with the server's own access. */
function checkPart(given: unknown, index: number): Record<string, string> {
  const field = `message.content[${index}]`;
  const part = objectAt(given, field);
  const names = PART_FIELDS.get(part.type);
  if (!names)
    throw refusal("invalid_request", `${field}.type must be one of ${[...PART_FIELDS.keys()].join(", ")}.`);
  const [contentName] = names;
  checkPartContent(contentName, part[contentName], `${field}.${contentName}`);
  const kept = ["type", ...names].filter((name) => typeof part[name] === "string");
  return Object.fromEntries(kept.map((name) => [name, part[name] as string]));
}

function checkPartContent(name: string, value: unknown, field: string): void {
  if (name === "image" || name === "file") {
    dataUrlAt(value, field);
    return;
  }
  if (typeof value !== "string") throw refusal("invalid_request", `${field} is missing or not text.`);
  // The SDK takes audio as bare base64, and an adapter would fetch anything that is a URL.
  const isBase64 = value !== "" && !value.includes(":");
  if (name === "audio" && !isBase64) dataUrlAt(value, field);
}
