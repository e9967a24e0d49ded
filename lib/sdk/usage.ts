import type { RunUsage } from "../wire/answer.js";

type Details = Record<string, number> | Record<string, number>[];

/** The SDK's usage: of one response, or summed over a context. */
export interface SdkUsage {
  requests?: number;
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
  inputTokensDetails?: Details;
  outputTokensDetails?: Details;
}

/** Stands for a usage that was never reported. */
export const NO_USAGE: SdkUsage = { requests: 0, inputTokens: 0, outputTokens: 0, totalTokens: 0 };

/** Returns a copy of the SDK's figures, as they are now. */
export function toUsage(usage: SdkUsage): RunUsage {
  const { requests = 1, inputTokens, totalTokens } = usage;
  const cachedTokens = sumOf(usage.inputTokensDetails, "cached_tokens");
  const reasoningTokens = sumOf(usage.outputTokensDetails, "reasoning_tokens");
  // xAI counts reasoning in the total, but leaves it out of the output.
  const uncounted = Math.min(totalTokens - inputTokens - usage.outputTokens, reasoningTokens);
  const outputTokens = usage.outputTokens + Math.max(uncounted, 0);
  return { requests, inputTokens, outputTokens, totalTokens, cachedTokens, reasoningTokens };
}

/** Returns the sum of each pair of figures. */
export function addUsage(a: RunUsage, b: RunUsage): RunUsage {
  return combineUsage(a, b, (x, y) => x + y);
}

/** Applies `operation` to each pair of figures. */
export function combineUsage(
  a: RunUsage,
  b: RunUsage,
  operation: (a: number, b: number) => number,
): RunUsage {
  const combined = { ...a };
  for (const key of Object.keys(a) as (keyof RunUsage)[]) combined[key] = operation(a[key], b[key]);
  return combined;
}

function sumOf(details: Details | undefined, key: string): number {
  if (!Array.isArray(details)) return details?.[key] ?? 0;
  return details.reduce((sum, entry) => sum + (entry[key] ?? 0), 0);
}
