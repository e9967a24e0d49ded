import { joinLines, type LineSource, type Lines, skipLines } from "../../lines/lines.js";
import { SHARED_LENGTH, type SharedText, shareText } from "../../lines/shared-text.js";
import { errorLine } from "../keep-lines.js";
import type { Connections } from "./connections.js";
import { channelOf, PAGE_BYTES, READ } from "./scripts.js";

/** One run in Redis. */
export interface RedisRun {
  connections: Connections;
  keys: string[];
  token: string;
}

/** The last line of a run whose owner is gone. */
export const LOST_LINE = errorLine("run_lost");
/** The time between the first look at a run without a lease and the second, which may end it. */
export const RECHECK_MS = 100;

/**
 * Reads another process's run at its reader's pace, and holds about a page. While it keeps up, the lines come with
 * the messages on the run's channel; once it is behind, it fetches them from the Stream.
 *
 * @param total the run's number of records, if it had ended when it was found.
 */
export function follow(
  { connections, keys, token }: RedisRun,
  after: number,
  total: number | undefined,
  whenLost: "add a last line" | "fail",
): LineSource {
  /** The number of the last record that has been taken in. */
  let position = after;
  let unread: (Lines & { shared?: SharedText })[] = [];
  let unreadLength = 0;
  let isBehind = false;
  let isFetching = false;
  let hasSeenNoLease = false;
  let isKnownEnded = total !== undefined;
  /** Set for when the owner's lease runs out, since a dead owner sends no message. */
  let leaseTimer: NodeJS.Timeout | undefined;
  const stopListening = isKnownEnded ? undefined : connections.listen(channelOf(token, "lines"), hear);

  const source = {
    ended: false,
    error: undefined as Error | undefined,
    onReadable() {},
    read(): Lines | undefined {
      if (unread.length === 0) return undefined;
      const isOne = unread.length === 1 || unreadLength >= SHARED_LENGTH;
      const lines = isOne ? (unread.shift() as Lines) : joinLines(unread.splice(0));
      unreadLength -= lines.text.length;
      if (isBehind) catchUp();
      return lines;
    },
    close() {
      unread = [];
      end();
    },
  };

  function hear(message: string): void {
    const [header, last, kind, from] = /^(\d+)-(\d) (\d+)\n/.exec(message) ?? [];
    isKnownEnded ||= kind === "2";
    if (!header || unreadLength >= PAGE_BYTES || Number(from) > position) {
      catchUp();
      return;
    }
    takeIn({ text: message.slice(header.length), count: Number(last) - Number(from) }, Number(last));
    if (kind === "2") end();
    source.onReadable();
  }

  /** Keeps those of the lines that are new. */
  function takeIn(lines: Lines, last: number): void {
    if (last <= position) return;
    const fresh = skipLines(lines, position - (last - lines.count));
    const shared = fresh.text.length >= SHARED_LENGTH && shareText(fresh.text);
    unread.push(shared ? { text: shared.text, count: fresh.count, shared } : fresh);
    unreadLength += fresh.text.length;
    position = last;
  }

  function catchUp(): void {
    isBehind = true;
    if (source.ended || isFetching || unreadLength >= PAGE_BYTES) return;
    [isFetching, isBehind] = [true, false];
    const wasClosed = connections.isClosed;
    // Only a second look ends a run. After an outage, its owner first gets time to take the lease again.
    const lostLine = hasSeenNoLease && connections.isSettled() ? LOST_LINE.text : "";
    connections
      .run(READ, keys, [token, String(position), lostLine])
      // That this instance cannot reach Redis says nothing of the run, so the follower is cut and may resume.
      .then((reply) => takePage(reply as Page, wasClosed), end)
      .then(() => source.onReadable());
  }

  function takePage([state, last = "0", text = "", leaseLeft = 0]: Page, wasClosed: boolean): void {
    isFetching = false;
    if (source.ended) return;
    takeIn({ text, count: text.split("\n").length - 1 }, Number(last));
    if (state === "gone" && isKnownEnded)
      end(new Error("The run expired before its last record was read (keepMs)."));
    else if (state === "gone" || state === "lost") endAsLost();
    else if (state === "ended") end();
    else if (state === "live" && wasClosed)
      end(new Error("The run store was closed before the run's last record."));
    else {
      if (state === "live") watchLease(leaseLeft);
      if (state === "more" || isBehind) catchUp();
    }
  }

  function endAsLost(): void {
    if (whenLost === "fail") {
      end(new Error("Redis has lost the run, or its owner."));
      return;
    }
    if (position < (total ?? Infinity)) unread.push(LOST_LINE);
    end();
  }

  /** @param left is negative once the lease has run out. */
  function watchLease(left: number): void {
    hasSeenNoLease = left < 0;
    clearTimeout(leaseTimer);
    leaseTimer = setTimeout(catchUp, left < 0 ? RECHECK_MS : left + 1);
  }

  function end(error?: Error): void {
    if (source.ended) return;
    Object.assign(source, { ended: true, error });
    clearTimeout(leaseTimer);
    stopListening?.();
  }

  catchUp();
  return source;
}

type Page = [
  state: "gone" | "more" | "live" | "lost" | "ended",
  last?: string,
  text?: string,
  leaseLeft?: number,
];
