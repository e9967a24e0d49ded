import fc from "fast-check";

/** Checks a property from a fixed seed. PROPERTY_SEED and PROPERTY_RUNS search further. */
export const check = (arbitrary, predicate) =>
  fc.assert(
    fc.asyncProperty(arbitrary, async (value) => void (await predicate(value))),
    { seed: Number(process.env.PROPERTY_SEED ?? 1), numRuns: Number(process.env.PROPERTY_RUNS ?? 150) },
  );
