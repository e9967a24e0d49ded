import { AsyncResource } from "node:async_hooks";

/**
 * A sequence with one ending, for one reader. It calls back instead of returning promises, which the SDK's async
 * hooks make costly.
 */
export interface Source<TItem> {
  /** Takes the next item, or `undefined` if there is none just now. */
  read(): TItem | undefined;
  /** Nothing more will be added: once `read` gives nothing, the sequence is over. */
  readonly ended: boolean;
  /** Why the sequence ended short, if it did. */
  readonly error?: Error | undefined;
  /** Set by the reader. Called when there is more to read, or the end. */
  onReadable: () => void;
  /** Says that the reader has left. */
  close(): void;
}

/**
 * Yields a source's items, and then throws its error. Leaving closes the source at once. A `finally` could not do
 * that: `return()` and `throw()` wait behind a pending read, and skip a body that has not started.
 */
export function iterate<TItem>(source: Source<TItem>): AsyncGenerator<TItem, void> {
  let hasLeft = false;
  let wake: (() => void) | undefined;
  source.onReadable = () => {
    wake?.();
    wake = undefined;
  };

  async function* items(): AsyncGenerator<TItem, void> {
    while (!hasLeft) {
      const item = source.read();
      if (item !== undefined) {
        yield item;
      } else if (source.ended) {
        source.close();
        if (source.error) throw source.error;
        return;
      } else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
  }

  const generator = items();
  for (const method of ["return", "throw"] as const) {
    const finish = generator[method].bind(generator);
    generator[method] = (value: never) => {
      hasLeft = true;
      source.close();
      wake?.();
      return finish(value);
    };
  }
  return generator;
}

/**
 * Binds an `onReadable` to the current async context. A source may call back from another request's work, whose
 * `AsyncLocalStorage` the user's code must not see.
 */
export function inThisContext(onReadable: () => void): () => void {
  const context = new AsyncResource("RunOutputReader");
  return () => context.runInAsyncScope(onReadable);
}
