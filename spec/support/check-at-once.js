import fc from "fast-check";

/**
 * Checks a property whose cases mostly wait, `atOnce` of them at a time. A failing case is not shrunk.
 * PROPERTY_SEED and PROPERTY_RUNS search further.
 */
export async function checkAtOnce(arbitrary, { count, atOnce }, predicate) {
  const seed = Number(process.env.PROPERTY_SEED ?? 1);
  const cases = fc.sample(arbitrary, { seed, numRuns: Number(process.env.PROPERTY_RUNS ?? count) });
  const failures = [];

  async function work() {
    while (cases.length > 0 && failures.length === 0) {
      const value = cases.shift();
      try {
        await predicate(value);
      } catch (cause) {
        failures.push(new Error(`The property fails for ${fc.stringify(value)}`, { cause }));
      }
    }
  }

  await Promise.all(Array.from({ length: atOnce }, work));
  if (failures.length > 0) throw failures[0];
}
