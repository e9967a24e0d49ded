/** How a flattened generator is stopped. */
export interface Stopping {
  /** Called the moment the consumer leaves. A `finally` would wait behind a pending read. */
  onLeave(method: "return" | "throw"): void;
  /** Once it has aborted, its reason is thrown in place of the rest of a batch. */
  signal?: { readonly aborted: boolean; readonly reason?: unknown } | undefined;
}

/** Makes a generator of batches yield their items. An item costs one promise, where a `yield` costs three. */
export function flatten<T>(
  batches: AsyncGenerator<T[], void>,
  { onLeave, signal }: Stopping,
): AsyncGenerator<T, void> {
  const nextBatch = batches.next.bind(batches);
  const generator = batches as unknown as AsyncGenerator<T, void>;
  let [items, index] = [[] as T[], 0];
  let refilling: Promise<unknown> | undefined;
  let hasLeft = false;

  function next(): Promise<IteratorResult<T, void>> {
    if (refilling) return refilling.then(next, next);
    if (index < items.length && !hasLeft) {
      return signal?.aborted
        ? generator.throw(signal.reason)
        : Promise.resolve({ done: false, value: items[index++] as T });
    }
    const refilled = nextBatch()
      .finally(() => (refilling = undefined))
      .then((batch) => {
        if (batch.done) return batch;
        [items, index] = [batch.value, 0];
        return next();
      });
    refilling = refilled;
    return refilled;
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
