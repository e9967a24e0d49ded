import { BATCH_LENGTH, joinLines, type LineSource, type Lines, skipLines } from "../lines/lines.js";
import type { FoundRun } from "./backend.js";

/** Lines, and the number of the last of them. */
interface Page extends Lines {
  last: number;
}

/** A page for each token would take several times the token's own size. */
const PAGES_PER_JOIN = 64;

/** One run's lines in memory, and its followers. */
export class MemoryRun implements FoundRun {
  total: number | undefined;
  /** How many records it has so far. */
  count = 0;
  readonly #pages: Page[] = [];
  /** How many of the latest pages are small, and not yet joined. */
  #small = 0;
  #followers: LineSource[] = [];

  /** Adds lines, and wakes the followers. */
  append(lines: Lines, isLast: boolean): void {
    this.count += lines.count;
    const last = this.count;
    const isLarge = lines.text.length >= BATCH_LENGTH / 8;
    if (isLarge) this.#joinSmall();
    if (lines.count > 0) {
      this.#pages.push({ text: lines.text, count: lines.count, last });
      if (!isLarge) this.#small++;
    }
    if (isLast) this.total = last;
    for (const follower of this.#followers) follower.onReadable();
    if (isLast || this.#small === PAGES_PER_JOIN) this.#joinSmall();
  }

  /** Returns some of the lines after the first `position`, or `undefined` if there are none. */
  linesAfter(position: number): Lines | undefined {
    const page = this.#pageAfter(position);
    if (!page) return undefined;
    const before = page.last - page.count;
    return skipLines(page, position - before);
  }

  open(after: number): LineSource {
    const run = this;
    let position = after;
    const follower: LineSource = {
      get ended() {
        return run.total !== undefined;
      },
      read() {
        const lines = run.linesAfter(position);
        position += lines?.count ?? 0;
        return lines;
      },
      onReadable() {},
      close: () => {
        this.#followers = this.#followers.filter((other) => other !== follower);
      },
    };
    this.#followers.push(follower);
    return follower;
  }

  #joinSmall(): void {
    const small = this.#pages.splice(this.#pages.length - this.#small);
    this.#small = 0;
    const latest = small.at(-1);
    if (latest) this.#pages.push({ ...joinLines(small), last: latest.last });
  }

  /** Finds the page that has the line after `position`, by bisection. */
  #pageAfter(position: number): Page | undefined {
    if (position >= this.count) return undefined;
    let low = 0;
    let high = this.#pages.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#pages[middle] as Page).last > position) high = middle;
      else low = middle + 1;
    }
    return this.#pages[low];
  }
}
