import { openSource } from "./source.js";
import { keepTrying, MAX_DELAY_MS, sleep } from "./waiting.js";

/** When to try again, and when to give up. */
export interface RetryRules {
  timeoutMs: number;
  /** Whether to try again after this response, which is not `ok`. */
  shouldRetry(response: Response): boolean;
  signal: AbortSignal;
  /** Unlike `signal`, it lets a try that is under way finish. */
  giveUp: AbortSignal;
  onRetry(): void;
}

/** How one try has ended. */
type Try =
  | { outcome: "answered"; response: Response }
  | { outcome: "refused"; error: unknown }
  | { outcome: "failed" | "hung"; retryAfterMs?: number };

/** The longest that a chat's page waits between two tries of its own accord. */
export const LONGEST_PAUSE_MS = 2000;
const LONGEST_RETRY_AFTER_MS = 30_000;

/** Sends a request until it is answered. Resolves only with a response that is `ok`. */
export async function fetchUntilAnswered(request: Request, rules: RetryRules): Promise<Response> {
  const unwanted = AbortSignal.any([rules.signal, rules.giveUp]);
  let limitMs = rules.timeoutMs;
  let askedPauseMs = 0;
  unwanted.throwIfAborted();
  return keepTrying({
    longestPauseMs: LONGEST_PAUSE_MS,
    async tryOnce() {
      const result = await fetchOnce(request, limitMs, rules);
      if (result.outcome === "answered") return result.response;
      unwanted.throwIfAborted();
      if (result.outcome === "refused") throw result.error;
      // A large upload on a slow link looks like a hang, so each hang gives the next try more time.
      if (result.outcome === "hung") limitMs = Math.min(limitMs + rules.timeoutMs, MAX_DELAY_MS);
      askedPauseMs = result.retryAfterMs ?? 0;
      return undefined;
    },
    pause(ms) {
      rules.onRetry();
      return sleep(Math.max(ms, askedPauseMs), unwanted);
    },
  });
}

async function fetchOnce(request: Request, limitMs: number, rules: RetryRules): Promise<Try> {
  const attempt = new AbortController();
  const timer = setTimeout(() => attempt.abort(), limitMs);
  try {
    const signal = AbortSignal.any([attempt.signal, rules.signal]);
    const response = await fetch(request.clone(), { signal });
    if (response.ok) {
      // Half of a JSON body is of no use, so it counts as no answer.
      if (isJson(response)) await response.clone().blob();
      return { outcome: "answered", response };
    }
    const result: Try = rules.shouldRetry(response)
      ? { outcome: "failed", retryAfterMs: retryAfterMs(response) }
      : { outcome: "refused", error: await errorOf(response) };
    // This lets go of the rest of the body.
    attempt.abort();
    return result;
  } catch {
    return { outcome: attempt.signal.aborted ? "hung" : "failed" };
  } finally {
    clearTimeout(timer);
  }
}

function isJson({ headers }: Response): boolean {
  return headers.get("Content-Type")?.startsWith("application/json") ?? false;
}

/** Reading a response that is not `ok` throws its error. */
function errorOf(response: Response): Promise<unknown> {
  return openSource(response)
    .read()
    .catch((error) => error);
}

/** Only a number of seconds counts. A date would depend on the user's clock. */
function retryAfterMs({ headers }: Response): number {
  const seconds = Number(headers.get("Retry-After")) || 0;
  return Math.min(seconds * 1000, LONGEST_RETRY_AFTER_MS);
}
