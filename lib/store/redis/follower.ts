import { joinLines, type LineSource, type Lines, skipLines } from "../../lines/lines.js";
import { SHARED_LENGTH, type SharedText, shareText } from "../../lines/shared-text.js";
import { errorLine } from "../keep-lines.js";
import type { RedisRun } from "./connections.js";
import { channelOf, PAGE_BYTES, type Page, READ, readMessage } from "./scripts.js";

/** The last line of a run whose owner is gone. */
export const LOST_LINE = errorLine("run_lost");
/** The time between the first look at a run without a lease and the second, which may end it. */
export const RECHECK_MS = 100;

/** How a run is followed. */
export interface FollowerOptions {
  /** How many records to leave out. */
  after: number;
  /** The run's number of records, if it had ended when it was found. */
  total?: number | undefined;
  /** A lost run ends with an `error` in place of {@link LOST_LINE}, for a reader that can go on elsewhere. */
  failsIfLost?: boolean;
}

/**
 * Reads another process's run at its reader's pace, and holds about a page. While it keeps up, the lines come with
 * the messages on the run's channel; once it is behind, it fetches them from the Stream.
 */
export class Follower implements LineSource {
  ended = false;
  error: Error | undefined;
  onReadable = (): void => {};
  readonly #run: RedisRun;
  readonly #options: FollowerOptions;
  readonly #stopListening: (() => void) | undefined;
  /** The number of the last record that has been taken in. */
  #position: number;
  /** `shared` is only held, so that other followers find the same copy of a large text. */
  #unread: (Lines & { shared?: SharedText })[] = [];
  #unreadLength = 0;
  /** Redis may have lines that no fetch has asked for yet. */
  #isBehind = false;
  #isFetching = false;
  #hasSeenNoLease = false;
  #isKnownEnded: boolean;
  /** Set for when the owner's lease runs out, since a dead owner sends no message. */
  #leaseTimer: NodeJS.Timeout | undefined;

  constructor(run: RedisRun, options: FollowerOptions) {
    this.#run = run;
    this.#options = options;
    this.#position = options.after;
    this.#isKnownEnded = options.total !== undefined;
    if (!this.#isKnownEnded) {
      const channel = channelOf(run.token, "lines");
      this.#stopListening = run.connections.listen(channel, (message) => this.#hear(message));
    }
    this.#catchUp();
  }

  read(): Lines | undefined {
    if (this.#unread.length === 0) return undefined;
    // Joining would copy a text that is shared.
    const takesOne = this.#unread.length === 1 || this.#unreadLength >= SHARED_LENGTH;
    const lines = takesOne ? (this.#unread.shift() as Lines) : joinLines(this.#unread.splice(0));
    this.#unreadLength -= lines.text.length;
    if (this.#isBehind) this.#catchUp();
    return lines;
  }

  close(): void {
    this.#unread = [];
    this.#end();
  }

  #hear(message: string): void {
    const news = readMessage(message);
    if (news?.isEnd) this.#isKnownEnded = true;
    if (!news || news.before > this.#position || this.#unreadLength >= PAGE_BYTES) {
      this.#catchUp();
      return;
    }
    this.#takeIn(news.lines, news.before + news.lines.count);
    if (news.isEnd) this.#end();
    this.onReadable();
  }

  /** Keeps those of the lines that are new. @param last is the number of the last of them. */
  #takeIn(lines: Lines, last: number): void {
    if (last <= this.#position) return;
    const known = this.#position - (last - lines.count);
    const fresh = skipLines(lines, known);
    if (fresh.text.length < SHARED_LENGTH) this.#unread.push(fresh);
    else {
      const shared = shareText(fresh.text);
      this.#unread.push({ text: shared.text, count: fresh.count, shared });
    }
    this.#unreadLength += fresh.text.length;
    this.#position = last;
  }

  /** Fetches the next page now, or else as soon as the reader has made room and no fetch is under way. */
  #catchUp(): void {
    const canFetch = !this.ended && !this.#isFetching && this.#unreadLength < PAGE_BYTES;
    this.#isBehind = !canFetch;
    if (!canFetch) return;
    this.#isFetching = true;
    const { connections, keys, token } = this.#run;
    const wasClosed = connections.isClosed;
    // Only a second look ends a run. After an outage, its owner first gets time to take the lease again.
    const lostLine = this.#hasSeenNoLease && connections.isSteady() ? LOST_LINE.text : "";
    connections
      .run(READ, keys, [token, String(this.#position), lostLine])
      .then(
        (page) => this.#takePage(page as Page, wasClosed),
        // That this instance cannot reach Redis says nothing of the run, so the follower is cut and may resume.
        (error) => this.#end(error),
      )
      .then(() => this.onReadable());
  }

  #takePage([state, last = "0", text = "", leaseLeftMs = 0]: Page, wasClosed: boolean): void {
    this.#isFetching = false;
    if (this.ended) return;
    this.#takeIn({ text, count: text.split("\n").length - 1 }, Number(last));

    if (state === "more") this.#catchUp();
    else if (state === "ended") this.#end();
    else if (state === "live") this.#awaitNews(leaseLeftMs, wasClosed);
    else if (state === "gone" && this.#isKnownEnded) {
      this.#end(new Error("The run expired before its last record was read (keepMs)."));
    } else this.#endAsLost();
  }

  /** @param leaseLeftMs is negative once the lease has run out. */
  #awaitNews(leaseLeftMs: number, wasClosed: boolean): void {
    if (wasClosed) {
      this.#end(new Error("The run store was closed before the run's last record."));
      return;
    }
    this.#hasSeenNoLease = leaseLeftMs < 0;
    clearTimeout(this.#leaseTimer);
    this.#leaseTimer = setTimeout(() => this.#catchUp(), this.#hasSeenNoLease ? RECHECK_MS : leaseLeftMs + 1);
    if (this.#isBehind) this.#catchUp();
  }

  #endAsLost(): void {
    const { total = Infinity, failsIfLost } = this.#options;
    if (failsIfLost) {
      this.#end(new Error("Redis has lost the run, or its owner."));
      return;
    }
    if (this.#position < total) this.#unread.push(LOST_LINE);
    this.#end();
  }

  #end(error?: Error): void {
    if (this.ended) return;
    this.ended = true;
    this.error = error;
    clearTimeout(this.#leaseTimer);
    this.#stopListening?.();
  }
}
