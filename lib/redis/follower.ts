import { joinLines, type LineSource, type Lines, skipLines } from "../protocol/lines.js";
import { encodeRecord } from "../records/encode-record.js";
import { maskedError } from "../records/to-record.js";
import type { Connections } from "./connections.js";
import { PAGE_BYTES, READ } from "./scripts.js";

/** One run in Redis. */
export interface RedisRun {
  connections: Connections;
  keys: string[];
  token: string;
  leaseMs: number;
}

/** Lines that have just been stored, with the number of the last; `undefined` if they have to be fetched. */
export type News = { lines: Lines; last: number; isEnd: boolean } | undefined;

/** Starts to pass on a run's news, and returns the function that stops it. */
export type Feed = (listener: (news: News) => void) => () => void;

const LOST: Lines = { text: encodeRecord(maskedError("run_lost")), count: 1 };
const RECHECK_MS = 100;

/** Reads a message of the APPEND script. */
export function parseNews(message: string): News {
  const [header, last, kind, count] = /^(\d+)-(\d) (\d+)\n/.exec(message) ?? [];
  if (!header) return undefined;
  return {
    lines: { text: message.slice(header.length), count: Number(count) },
    last: Number(last),
    isEnd: kind !== "1",
  };
}

/**
 * Reads one run at its reader's pace, and holds about a page. While it keeps up, the lines come with the news;
 * once it is behind, it fetches them from the Stream.
 */
export class Follower implements LineSource {
  ended = false;
  error: Error | undefined;
  onReadable = (): void => {};
  readonly #run: RedisRun;
  readonly #stops: (() => void)[];
  /** The number of the last record that has been taken in. */
  #position: number;
  #unread: Lines[] = [];
  #unreadLength = 0;
  #isBehind = false;
  #isFetching = false;
  #hasSeenNoLease = false;
  /** Set for when the owner's lease runs out, since a dead owner sends no news. */
  #leaseTimer: NodeJS.Timeout | undefined;

  constructor(run: RedisRun, feed: Feed, after: number) {
    this.#run = run;
    this.#position = after;
    this.#stops = [feed((news) => this.#hear(news)), run.connections.watch(this.#catchUp)];
    this.#catchUp();
  }

  read(): Lines | undefined {
    if (this.#unread.length === 0) return undefined;
    const lines = this.#unread.length === 1 ? this.#unread[0] : joinLines(this.#unread);
    this.#unread = [];
    this.#unreadLength = 0;
    if (this.#isBehind) this.#catchUp();
    return lines;
  }

  close(): void {
    this.#unread = [];
    this.#end();
  }

  #hear(news: News): void {
    if (!news || this.#unreadLength >= PAGE_BYTES || !this.#takeIn(news.lines, news.last)) {
      this.#catchUp();
      return;
    }
    if (news.isEnd) this.#end();
    this.onReadable();
  }

  /** Keeps those of the lines that are new. Returns false if some before them are missing. */
  #takeIn(lines: Lines, last: number): boolean {
    const known = this.#position - (last - lines.count);
    if (known < 0) return false;
    if (known >= lines.count) return true;
    this.#unread.push(skipLines(lines, known));
    this.#unreadLength += lines.text.length;
    this.#position = last;
    return true;
  }

  readonly #catchUp = (): void => {
    this.#isBehind = true;
    if (!this.ended && !this.#isFetching && this.#unreadLength < PAGE_BYTES) void this.#fetch();
  };

  async #fetch(): Promise<void> {
    const { connections, keys, token, leaseMs } = this.#run;
    this.#isFetching = true;
    this.#isBehind = false;
    const wasClosed = connections.isClosed;
    // Only a second look ends a run. After an outage, its owner first gets time to take the lease again.
    const mayDeclareLost = this.#hasSeenNoLease && performance.now() - connections.troubleAt > leaseMs / 2;
    const reply = await connections
      .run(READ, keys, [token, String(this.#position), mayDeclareLost ? LOST.text : ""])
      .catch(() => ["gone"]);
    this.#isFetching = false;
    if (this.ended) return;

    const [state, last = 0, text = "", leaseLeft = 0] = reply as [string, number?, string?, number?];
    const isWhole = state !== "gone" && this.#takeIn({ text, count: text.split("\n").length - 1 }, last);
    if (connections.isClosed && (!isWhole || (state === "live" && wasClosed))) {
      this.error = new Error("The run store was closed before the run's last record.");
      this.#end();
    } else if (!isWhole) {
      this.#unread.push(LOST);
      this.#end();
    } else if (state === "ended") this.#end();
    else {
      if (state === "live") this.#watchLease(leaseLeft);
      if (state === "more" || this.#isBehind) this.#catchUp();
    }
    this.onReadable();
  }

  /** @param left is negative once the lease has run out. */
  #watchLease(left: number): void {
    const pause = left < 0 && this.#hasSeenNoLease ? RECHECK_MS : left + 1;
    this.#hasSeenNoLease = left < 0;
    clearTimeout(this.#leaseTimer);
    this.#leaseTimer = setTimeout(this.#catchUp, Math.max(pause, 1));
  }

  #end(): void {
    this.ended = true;
    clearTimeout(this.#leaseTimer);
    for (const stop of this.#stops.splice(0)) stop();
  }
}
