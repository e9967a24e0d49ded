/** What to do when a response's body goes quiet. */
export interface BodyWatch {
  /** The body is cut after this long without a byte. */
  silenceMs: number;
  /** The body is stalled after this long with nothing but heartbeats. */
  stalledAfterMs: number;
  onStalled(isStalled: boolean): void;
}

/** A chunk that has only the heartbeats of NDJSON or of server-sent events. */
const ONLY_HEARTBEATS = /^(\{"type":"heartbeat"\}|: heartbeat|\n)+$/;
/** A longer chunk is not worth decoding to find that out. */
const MAX_HEARTBEATS_LENGTH = 100;

/** Returns the response with a body that is watched for as long as it is being read. */
export function watchBody(response: Response, { silenceMs, stalledAfterMs, onStalled }: BodyWatch): Response {
  if (!response.body) return response;
  const reader = response.body.getReader();
  let stallTimer: ReturnType<typeof setTimeout> | undefined;

  function endStall(): void {
    clearTimeout(stallTimer);
    stallTimer = undefined;
    onStalled(false);
  }

  async function pull(stream: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    stallTimer ??= setTimeout(onStalled, stalledAfterMs, true);
    // `useChat` would wait for ever on a connection that has died without closing.
    const silenceTimer = setTimeout(() => {
      // A TypeError is how `fetch` itself reports a broken connection.
      stream.error(new TypeError("The network went silent."));
      cancel().catch(() => {});
    }, silenceMs);
    try {
      const { done, value } = await reader.read();
      if (done || !isOnlyHeartbeats(value)) endStall();
      if (done) stream.close();
      else stream.enqueue(value);
    } catch (thrown) {
      endStall();
      throw thrown;
    } finally {
      clearTimeout(silenceTimer);
    }
  }

  function cancel(reason?: unknown): Promise<void> {
    endStall();
    return reader.cancel(reason);
  }

  return new Response(new ReadableStream({ pull, cancel }, { highWaterMark: 0 }), response);
}

function isOnlyHeartbeats(chunk: Uint8Array): boolean {
  return chunk.length <= MAX_HEARTBEATS_LENGTH && ONLY_HEARTBEATS.test(new TextDecoder().decode(chunk));
}
