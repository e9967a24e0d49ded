import { openSource } from "./source.js";

/** When to try again, and when to give up. */
export interface RetryRules {
  timeoutMs: number;
  silenceMs: number;
  /** Whether a response with this status ends the tries. */
  isAnswer(status: number): boolean;
  signal?: AbortSignal;
  /** Unlike `signal`, it lets a try that is under way finish. */
  giveUp?: AbortSignal;
  onRetry(): void;
}

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [250, 2000];

/** Sends a request until it is answered. Resolves only with a response that is `ok`. */
export async function fetchUntilAnswered(request: Request, rules: RetryRules): Promise<Response> {
  const { timeoutMs, silenceMs, isAnswer, signal = request.signal, giveUp, onRetry } = rules;
  for (let [tries, hangs] = [0, 0]; ; tries++) {
    giveUp?.throwIfAborted();
    const attempt = new AbortController();
    const init = { signal: AbortSignal.any([attempt.signal, signal]) };
    // A large upload on a slow link looks like a hang, so each hang gives the next try more time.
    const timer = setTimeout(() => attempt.abort(), Math.min(timeoutMs * (hangs + 1), 2 ** 31 - 1));
    try {
      const response = await fetch(request.clone(), init)
        .then(withWholeJson)
        .catch(() => {});
      if (response?.ok) return cutWhenSilent(response, silenceMs, attempt);
      // Reading a response that is not `ok` throws its error.
      if (response && isAnswer(response.status)) await openSource(response).read();
      if (attempt.signal.aborted) hangs++;
    } catch (thrown) {
      attempt.abort();
      throw thrown;
    } finally {
      clearTimeout(timer);
    }
    attempt.abort();
    signal.throwIfAborted();
    giveUp?.throwIfAborted();
    onRetry();
    const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** tries, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}

/** Half of a JSON body is of no use, so it counts as no answer. */
async function withWholeJson(response: Response): Promise<Response> {
  if (response.headers.get("Content-Type")?.startsWith("application/json")) await response.clone().blob();
  return response;
}

/** `useChat` would wait for ever on a connection that has died without closing. */
function cutWhenSilent(response: Response, silenceMs: number, attempt: AbortController): Response {
  if (!response.body) return response;
  const reader = response.body.getReader();
  const body = new ReadableStream({
    async pull(stream) {
      const timer = setTimeout(() => {
        // A TypeError is how `fetch` itself reports a broken connection.
        stream.error(new TypeError("The network went silent."));
        attempt.abort();
      }, silenceMs);
      const { done, value } = await reader.read().finally(() => clearTimeout(timer));
      if (done) stream.close();
      else stream.enqueue(value);
    },
    cancel: (reason) => reader.cancel(reason),
  });
  return new Response(body, response);
}
