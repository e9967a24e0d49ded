import { BATCH_LENGTH, joinLines, type LineSource, type Lines, skipLines } from "../protocol/lines.js";
import type { FoundRun } from "./storage.js";

/** Lines, and the number of the last of them. */
interface Page extends Lines {
  last: number;
}

/** A page for each token would take several times the token's own size. */
const PAGES_PER_JOIN = 64;

/** One run's lines in memory, and its followers. */
export class MemoryRun implements FoundRun {
  total: number | undefined;
  /** The size of the lines as UTF-8. */
  bytes = 0;
  readonly #pages: Page[] = [];
  /** How many of the latest pages are small, and not yet joined. */
  #small = 0;
  readonly #followers = new Set<LineSource>();

  /** Adds lines, and wakes the followers. */
  append(lines: Lines, isLast: boolean): void {
    const last = (this.#pages.at(-1)?.last ?? 0) + lines.count;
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

  open(after: number): LineSource {
    const run = this;
    let position = after;
    const follower: LineSource = {
      get ended() {
        return run.total !== undefined;
      },
      read() {
        const page = run.#pageAfter(position);
        if (!page) return undefined;
        const lines = skipLines(page, position - (page.last - page.count));
        position = page.last;
        return lines;
      },
      onReadable() {},
      close: () => void this.#followers.delete(follower),
    };
    this.#followers.add(follower);
    return follower;
  }

  #joinSmall(): void {
    const small = this.#pages.splice(this.#pages.length - this.#small);
    this.#small = 0;
    if (small.length > 0) this.#pages.push({ ...joinLines(small), last: (small.at(-1) as Page).last });
  }

  #pageAfter(position: number): Page | undefined {
    let [low, high] = [0, this.#pages.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#pages[middle] as Page).last > position) high = middle;
      else low = middle + 1;
    }
    return this.#pages[low];
  }
}
