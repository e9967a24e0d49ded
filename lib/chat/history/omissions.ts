import type { Turn } from "../turns/facts.js";

/** Returns whether the model is no longer given a turn's message, or one of its results. */
export function isLeftOut(turn: Turn, latest: Turn): boolean {
  const names = [...turn.setAside, ...latest.setAside];
  return names.some((name) => Number.parseInt(name, 10) === turn.number);
}
