import { RunOutputError } from "./run-output-error.js";

type Chunk = Uint8Array | string;

/** Chunks on demand, and a way to stop them. */
export interface Chunks {
  read(): Promise<{ done?: boolean; value?: Chunk }>;
  cancel(): Promise<unknown>;
}

// Described by shape, so that these types need neither the DOM's library nor Node's.
type Body = { getReader(): Chunks } | AsyncIterable<Chunk>;

/** A `Response`, a web stream, or an async iterable of bytes or text. */
export type RunOutputSource = Body | { ok: boolean; status: number; body: Body | null };

/** Gives every kind of source one shape. */
export function openSource(source: RunOutputSource): Chunks {
  if (typeof source === "object" && source !== null) {
    if ("getReader" in source) return source.getReader();
    if (Symbol.asyncIterator in source) return fromIterable(source);
    if ("ok" in source) {
      const body = source.body ? openSource(source.body) : NO_BODY;
      const { ok, status } = source;
      const refuse = () =>
        Promise.reject(
          new RunOutputError("http_status", `The server answered with status ${status}.`, { status }),
        );
      return ok ? body : { read: refuse, cancel: () => body.cancel() };
    }
  }
  throw new TypeError(
    "readRunOutput takes a Response, a web stream or an async iterable. Is an `await` missing?",
  );
}

const NO_BODY: Chunks = { read: async () => ({ done: true }), cancel: async () => {} };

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
