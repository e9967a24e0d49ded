/**
 * Calls `listener` the moment a generator's consumer leaves, and returns the generator.
 * A `finally` cannot do this: `return()` and `throw()` wait behind a pending read, and skip a body not yet started.
 */
export function onLeave<T>(
  generator: AsyncGenerator<T, void>,
  listener: (method: "return" | "throw") => void,
): AsyncGenerator<T, void> {
  for (const method of ["return", "throw"] as const) {
    const finish = generator[method].bind(generator);
    generator[method] = (value: never) => {
      listener(method);
      return finish(value);
    };
  }
  return generator;
}
