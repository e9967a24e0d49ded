import { fetchUntilAnswered, type RetryRules } from "./fetch-until-answered.js";
import { type PageStorage, readList, writeList } from "./stored-list.js";
import { MAX_DELAY_MS } from "./waiting.js";
import { watchBody } from "./watch-body.js";

/** The platform's `fetch`, in a project that has the DOM's types or Node's. */
type Fetch = typeof globalThis extends { fetch: infer TFetch } ? TFetch : never;

/** What a connection is waiting for. {@link describeWait} puts it into words. */
export interface ConnectionState {
  /** A request has had no answer, and is being sent again. */
  isRetrying: boolean;
  /** The server has yet to confirm a Stop. */
  isStopping: boolean;
  /** An answer is connected, but nothing new has come for `stalledAfterMs`. */
  isStalled: boolean;
}

/** Options of {@link createChatConnection}. */
export interface ChatConnectionOptions {
  /** Called as the state changes. */
  onChange?: ((state: ConnectionState) => void) | undefined;
  /** Called each time the server has answered a Stop, also one from before a reload. */
  onStop?: (() => void) | undefined;
  /** Such as `sessionStorage`. A Stop is kept there until the server has it, so that it outlasts a reload. */
  storage?: PageStorage | undefined;
  /** How long to wait for an answer. Each try that runs out gives the next this much more. @defaultValue 5,000 */
  timeoutMs?: number | undefined;
  /** A response that gives no byte for this long is cut. Keep it above `heartbeatMs`. @defaultValue 45,000 */
  silenceMs?: number | undefined;
  /** A response that gives nothing but heartbeats for this long is stalled. @defaultValue 2,000 */
  stalledAfterMs?: number | undefined;
}

/** A page's requests to a chat's routes. */
export interface ChatConnection {
  /**
   * As `fetch`, but it tries again after a network error, a hang, or a status that can pass. That is safe because a
   * chat runs no request twice. Any other failure rejects with a `RunOutputError`. A POST waits for earlier Stops.
   */
  fetch: Fetch;
  /**
   * Sends DELETE to `url` until the server has it. Name the turn in `url`, so that a late Stop cannot end another.
   * A POST that is under way is not sent again: if its current try fails or is refused, it rejects with an `AbortError`.
   */
  stop(url: string): Promise<void>;
}

const STOPS_KEY = "run-output-stream:stops";

/** From this status up, the server or its database is away. */
const SERVER_AWAY = 502;
/** These statuses may pass, and may also come back for as long as the request is the same. */
const MAY_PASS = [408, 429, 500];
/** How often a request that changes the chat is sent again after one of those. */
const MAX_RETRIES = 2;

/** Returns a `fetch` and a Stop that both hold through a bad connection. */
export function createChatConnection(options: ChatConnectionOptions = {}): ChatConnection {
  const { onChange, onStop, storage } = options;
  const { timeoutMs, silenceMs, stalledAfterMs } = checkDelays(options);
  const retrying = new Set<Request>();
  const stalled = new Set<Request>();
  const posts = new Set<Promise<Response>>();
  const stops = new Map<string, Promise<void>>();
  /** The next Stop aborts this, which ends the tries of the POSTs before it. */
  let nextStop = new AbortController();

  function report(): void {
    onChange?.({ isRetrying: retrying.size > 0, isStopping: stops.size > 0, isStalled: stalled.size > 0 });
  }

  function mark(requests: Set<Request>, request: Request, isMarked: boolean): void {
    if (requests.has(request) === isMarked) return;
    if (isMarked) requests.add(request);
    else requests.delete(request);
    report();
  }

  async function send(request: Request, rules: Omit<RetryRules, "timeoutMs" | "onRetry">): Promise<Response> {
    const onRetry = () => mark(retrying, request, true);
    const onStalled = (isStalled: boolean) => mark(stalled, request, isStalled);
    try {
      const response = await fetchUntilAnswered(request, { ...rules, timeoutMs, onRetry });
      return watchBody(response, { silenceMs, stalledAfterMs, onStalled });
    } finally {
      mark(retrying, request, false);
    }
  }

  async function post(request: Request, signal: AbortSignal): Promise<Response> {
    const giveUp = nextStop.signal;
    await Promise.allSettled(stops.values());
    return send(request, { shouldRetry: retryRuleFor(request), signal, giveUp });
  }

  async function sendStop(url: string): Promise<void> {
    const request = new Request(url, { method: "DELETE" });
    await send(request, { shouldRetry: shouldRetryStop, signal: request.signal, giveUp: request.signal });
    onStop?.();
  }

  async function stopUntilConfirmed(url: string): Promise<void> {
    const requests = [sendStop(url)];
    // The first request can overtake the POST that it is meant to stop, so a second follows that POST's answer.
    if (posts.size > 0) requests.push(Promise.allSettled(posts).then(() => sendStop(url)));
    try {
      await Promise.all(requests);
    } finally {
      stops.delete(url);
      writeList(storage, STOPS_KEY, storedStopsBut(url));
      report();
    }
  }

  function stop(url: string): Promise<void> {
    nextStop.abort();
    nextStop = new AbortController();
    const known = stops.get(url);
    if (known) return known;
    const stopping = stopUntilConfirmed(url);
    stops.set(url, stopping);
    writeList(storage, STOPS_KEY, [...storedStopsBut(url), url]);
    report();
    return stopping;
  }

  /** The storage is read each time, since a page may have a connection for each of several chats. */
  function storedStopsBut(url: string): string[] {
    return readList<string>(storage, STOPS_KEY).filter((other) => other !== url);
  }

  for (const url of readList<string>(storage, STOPS_KEY)) {
    // Later, so that `onChange` is not called before the caller has the connection.
    queueMicrotask(() => stop(url).catch(() => {}));
  }

  return {
    stop,
    async fetch(url, init) {
      const request = new Request(url, init);
      const signal = init?.signal ?? request.signal;
      if (request.method !== "POST") {
        return send(request, { shouldRetry: retryRuleFor(request), signal, giveUp: signal });
      }
      const answer = post(request, signal);
      posts.add(answer);
      return answer.finally(() => posts.delete(answer));
    },
  };
}

/** Returns a sentence for the user on what the page is waiting for, or `""` if there is nothing. */
export function describeWait({ isRetrying, isStopping, isStalled }: Partial<ConnectionState>): string {
  // The server may be there, and be waiting for a tool or for a run whose process has died.
  if (isStopping && isRetrying) return "The server has not confirmed the Stop. Still trying…";
  if (isStopping) return "Stopping…";
  if (isRetrying) return "The server is not answering. Still trying…";
  return isStalled ? "Waiting for the answer to go on…" : "";
}

function checkDelays({ timeoutMs = 5000, silenceMs = 45_000, stalledAfterMs = 2000 }: ChatConnectionOptions) {
  const delays = { timeoutMs, silenceMs, stalledAfterMs };
  for (const [name, ms] of Object.entries(delays)) {
    const isValid = ms > 0 && ms <= MAX_DELAY_MS;
    if (!isValid) throw new RangeError(`${name} must be from 1 to ${MAX_DELAY_MS}, not ${ms}.`);
  }
  return delays;
}

/** A page can do nothing without what it reads, so a GET never gives up. A message can go back to the user. */
function retryRuleFor({ method }: Request): RetryRules["shouldRetry"] {
  let retries = 0;
  return ({ status, headers }) => {
    if (status >= SERVER_AWAY) return true;
    if (!MAY_PASS.includes(status)) return false;
    if (method === "GET") return true;
    // The app itself has said no, as for a user's quota, and has a sentence for the user.
    if (status < 500 && headers.has("Refusal-Code")) return false;
    retries++;
    return retries <= MAX_RETRIES;
  };
}

/** A Stop outlasts every failure that can pass, a chat that is busy (409) too. */
function shouldRetryStop({ status }: Response): boolean {
  return status >= 500 || status === 409 || MAY_PASS.includes(status);
}
