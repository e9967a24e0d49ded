import { fetchUntilAnswered, type RetryRules } from "./fetch-until-answered.js";

/** The platform's `fetch`, in a project that has the DOM's types or Node's. */
type Fetch = typeof globalThis extends { fetch: infer TFetch } ? TFetch : never;

/** Options of {@link createChatConnection}. */
export interface ChatConnectionOptions {
  /** Called as these change. `isRetrying` says that a request has had no answer, and is being sent again. */
  onChange?(state: { isRetrying: boolean; isStopping: boolean }): void;
  /** Such as `sessionStorage`. A Stop is kept there until the server has it, so that it outlasts a reload. */
  storage?: { getItem(key: string): string | null; setItem(key: string, value: string): void };
  /** How long to wait for an answer. Each try that runs out gives the next this much more. @defaultValue 5,000 */
  timeoutMs?: number;
  /** A response that gives no byte for this long is cut. Keep it above `heartbeatMs`. @defaultValue 45,000 */
  silenceMs?: number;
}

/** A page's requests to a chat's routes. */
export interface ChatConnection {
  /**
   * As `fetch`, but it tries again after a network error, a hang, or a status of 502 or above. That is safe because a
   * chat runs no request twice. Any other failure rejects with a `RunOutputError`. A POST waits for earlier Stops.
   */
  fetch: Fetch;
  /**
   * Sends DELETE to `url` until the server has it. Name the turn in `url`, so that a late Stop cannot end another.
   * A POST that is under way is not sent again: if its current try fails, it rejects with an `AbortError`.
   */
  stop(url: string): Promise<void>;
}

const STOPS_KEY = "run-output-stream:stops";

/** Returns a `fetch` and a Stop that both hold through a bad connection. */
export function createChatConnection(options: ChatConnectionOptions = {}): ChatConnection {
  const { onChange, storage, timeoutMs = 5000, silenceMs = 45_000 } = options;
  for (const [name, ms] of Object.entries({ timeoutMs, silenceMs }))
    if (!(ms > 0 && ms < 2 ** 31))
      throw new RangeError(`${name} must be from 1 to ${2 ** 31 - 1}, not ${ms}.`);
  const retrying = new Set<Request>();
  const posts = new Set<Promise<Response>>();
  const stops = new Map<string, Promise<void>>();
  let nextStop = new AbortController();
  const report = () => onChange?.({ isRetrying: retrying.size > 0, isStopping: stops.size > 0 });

  function send(request: Request, own: Pick<RetryRules, "isAnswer" | "signal" | "giveUp">) {
    const onRetry = (): void => {
      if (retrying.has(request)) return;
      retrying.add(request);
      report();
    };
    const answer = fetchUntilAnswered(request, { timeoutMs, silenceMs, onRetry, ...own });
    return answer.finally(() => retrying.delete(request) && report());
  }

  function stop(url: string): Promise<void> {
    nextStop.abort();
    nextStop = new AbortController();
    const known = stops.get(url);
    if (known) return known;
    const cancel = async () => send(new Request(url, { method: "DELETE" }), { isAnswer: isFinalForStop });
    // The first request can overtake the POST that it is meant to stop, so a second follows that POST's answer.
    const second = posts.size > 0 && Promise.allSettled(posts).then(cancel);
    const stopping = Promise.all([cancel(), second])
      .then(() => {})
      .finally(() => stops.delete(url) && saveStops());
    stops.set(url, stopping);
    saveStops();
    return stopping;
  }

  function saveStops(): void {
    report();
    storage?.setItem(STOPS_KEY, JSON.stringify([...stops.keys()]));
  }

  // Later, so that `onChange` is not called before the caller has the connection.
  for (const url of JSON.parse(storage?.getItem(STOPS_KEY) ?? "[]"))
    queueMicrotask(() => stop(url).catch(() => {}));

  return {
    stop,
    async fetch(url, init) {
      const request = new Request(url, init);
      // From 502 up, a status says that the server or its database is away.
      const rules = { isAnswer: (status: number) => status < 502, signal: init?.signal ?? request.signal };
      if (request.method !== "POST") return send(request, rules);
      const giveUp = nextStop.signal;
      const post = Promise.allSettled(stops.values()).then(() => send(request, { ...rules, giveUp }));
      posts.add(post);
      return post.finally(() => posts.delete(post));
    },
  };
}

/** A Stop outlasts every failure that can pass. */
function isFinalForStop(status: number): boolean {
  return status < 500 && ![408, 409, 429].includes(status);
}
