/** How a flattened generator is stopped. */
export interface Stopping {
  /** Called the moment the consumer leaves. A `finally` would wait behind a pending read. */
  onLeave(method: "return" | "throw"): void;
  /** Once it has aborted, its reason is thrown in place of the rest of a batch. */
  signal?: { readonly aborted: boolean; readonly reason?: unknown } | undefined;
}

/**
 * Makes a generator of batches yield their items. An item costs one promise, where a `yield` costs three.
 * It replaces the methods of `batches`, so that the result is a real generator, with all that the runtime gives those.
 */
export function flatten<T>(
  batches: AsyncGenerator<T[], void>,
  { onLeave, signal }: Stopping,
): AsyncGenerator<T, void> {
  const nextBatch = batches.next.bind(batches);
  const generator = batches as unknown as AsyncGenerator<T, void>;
  let items: T[] = [];
  let index = 0;
  /** The read that is waiting for a batch. Any other read waits behind it. */
  let refilling: Promise<IteratorResult<T, void>> | undefined;
  let hasLeft = false;

  function next(): Promise<IteratorResult<T, void>> {
    if (refilling) return refilling.then(next, next);
    if (index >= items.length || hasLeft) {
      refilling = refill();
      return refilling;
    }
    if (signal?.aborted) return generator.throw(signal.reason);
    const value = items[index] as T;
    index++;
    return Promise.resolve({ done: false, value });
  }

  async function refill(): Promise<IteratorResult<T, void>> {
    try {
      const batch = await nextBatch();
      if (batch.done) return batch;
      items = batch.value;
      index = 0;
    } finally {
      refilling = undefined;
    }
    return next();
  }

  generator.next = next;
  for (const method of ["return", "throw"] as const) {
    const finish = generator[method].bind(generator);
    generator[method] = (value: never) => {
      hasLeft = true;
      onLeave(method);
      return finish(value);
    };
  }
  return generator;
}
