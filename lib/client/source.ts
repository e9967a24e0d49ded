import type { RunOutputErrorCode } from "../wire/view.js";
import { RunOutputError, statusError } from "./run-output-error.js";

const MAX_SENTENCE_LENGTH = 2000;

type Chunk = Uint8Array | string;

/** Chunks on demand, and a way to stop them. */
export interface Chunks {
  read(): Promise<{ done?: boolean; value?: Chunk }>;
  cancel(): Promise<unknown>;
}

// Described by shape, so that these types need neither the DOM's library nor Node's.
type Body = { getReader(): Chunks } | AsyncIterable<Chunk>;

interface ResponseLike {
  ok: boolean;
  status: number;
  body: Body | null;
  type?: string;
  headers?: { get(name: string): string | null };
}

/** A `Response`, a web stream, or an async iterable of bytes or text. */
export type RunOutputSource = Body | ResponseLike;

/** A source of any kind, opened. */
export interface OpenSource extends Chunks {
  status?: number;
  /** How many of the run's records the server has left out. */
  after?: number;
  /** Names the run. */
  runId?: string;
  /** It is a response that `fetch` has returned. */
  isFetched?: boolean;
}

/** Gives every kind of source one shape. */
export function openSource(source: RunOutputSource): OpenSource {
  if (typeof source === "object" && source !== null) {
    if ("getReader" in source) return source.getReader();
    if (Symbol.asyncIterator in source) return fromIterable(source);
    if ("ok" in source) return fromResponse(source);
  }
  throw new TypeError("Expected a Response, a web stream or an async iterable. Is an `await` missing?");
}

/** Returns whether a read failed because the caller aborted the request, rather than because the connection broke. */
export function isCallersAbort(thrown: unknown, { isFetched }: OpenSource): boolean {
  const name = (thrown as Error | undefined)?.name;
  if (name === "AbortError" || name === "TimeoutError") return true;
  // `fetch` reports a broken connection by one of these names, so anything else is the reason of an abort.
  return Boolean(isFetched) && name !== "TypeError" && name !== "NetworkError";
}

function fromResponse({ ok, status, body, type, headers }: ResponseLike): OpenSource {
  const chunks = body ? openSource(body) : { read: async () => ({ done: true }), cancel: async () => {} };
  const after = headers?.get("Run-After") ?? "";
  return {
    status,
    after: /^\d+$/.test(after) ? Number(after) : undefined,
    runId: headers?.get("Run-Id") ?? undefined,
    isFetched: type === "basic" || type === "cors",
    read: () => (ok ? chunks.read() : throwFailure(status, headers?.get("Refusal-Code"), chunks)),
    cancel: () => chunks.cancel(),
  };
}

/** Only a refusal's body is read. Any other may be a proxy's page or a stack trace, which is not for an end user. */
async function throwFailure(status: number, code: string | null | undefined, body: Chunks): Promise<never> {
  const plain = statusError(status);
  if (!code) throw plain;
  const sentence = await readSentence(body).catch(() => "");
  throw new RunOutputError(code as RunOutputErrorCode, sentence || plain.message, { status });
}

async function readSentence(body: Chunks): Promise<string> {
  const decoder = new TextDecoder();
  let text = "";
  while (text.length < MAX_SENTENCE_LENGTH) {
    const { done, value } = await body.read();
    if (done) break;
    text += typeof value === "string" ? value : decoder.decode(value, { stream: true });
  }
  return text.slice(0, MAX_SENTENCE_LENGTH);
}

function fromIterable(source: AsyncIterable<Chunk> & { destroy?(): void }): Chunks {
  const iterator = source[Symbol.asyncIterator]();
  return {
    read: async () => iterator.next(),
    async cancel() {
      // A Node stream's iterator does nothing on return() before its first read or during one.
      source.destroy?.();
      await iterator.return?.();
    },
  };
}
