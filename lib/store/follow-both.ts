import { type LineSource, type Lines, type OpenLines, skipLines } from "../lines/lines.js";
import { errorLine } from "./keep-lines.js";

/** One of the two places from which a run is read. */
interface Feed {
  source: LineSource;
  /** The number of the last line that has been read from it. */
  position: number;
  latest?: Lines;
}

/** A store that has nothing new may be down, or cut off from the run's owner. Neither shows in any other way. */
const QUIET_MS = 250;

/**
 * Reads a run from a shared store. Once that fails or is quiet, it reads the fallback too, and takes each line from
 * whichever has it first.
 *
 * @param opening resolves with the store's lines after `after`, or with `undefined` if it does not have the run.
 */
export function followBoth(
  opening: Promise<LineSource | undefined>,
  openFallback: OpenLines,
  after: number,
): LineSource {
  /** The number of the last line that the reader has had. */
  let position = after;
  let store: Feed | undefined;
  let fallback: Feed | undefined;
  /** The feed that gave the reader its latest lines. */
  let leader: Feed | undefined;
  const quietTimer = setTimeout(addFallback, QUIET_MS);
  const both = { ended: false, error: undefined as Error | undefined, onReadable() {}, read, close };

  opening.then(addStore, addFallback);

  function addStore(source: LineSource | undefined): void {
    if (!source) addFallback();
    else if (both.ended) source.close();
    else {
      store = listenTo(source, after);
      both.onReadable();
    }
  }

  function addFallback(): void {
    if (fallback || both.ended) return;
    // One line early, so that `missingEnding` sees the fallback's last line even if the reader has had it.
    const from = Math.max(position - 1, after);
    fallback = listenTo(openFallback(from), from);
    queueMicrotask(() => both.onReadable());
  }

  function listenTo(source: LineSource, from: number): Feed {
    source.onReadable = () => both.onReadable();
    return { source, position: from };
  }

  function read(): Lines | undefined {
    if (both.ended) return undefined;
    const lines = readNew(store) ?? readNew(fallback);
    if (lines) {
      if (!fallback) quietTimer.refresh();
      return lines;
    }
    if (store?.source.ended && !store.source.error) close();
    else if (fallback?.source.ended) return endWith(fallback);
    else if (store?.source.ended) addFallback();
    return undefined;
  }

  /** Reads a feed past the lines that the reader has had from the other one. */
  function readNew(feed: Feed | undefined): Lines | undefined {
    if (!feed) return undefined;
    for (let lines = feed.source.read(); lines; lines = feed.source.read()) {
      const known = position - feed.position;
      feed.position += lines.count;
      feed.latest = lines;
      if (feed.position <= position) continue;
      position = feed.position;
      leader = feed;
      return skipLines(lines, known);
    }
    return undefined;
  }

  function endWith(feed: Feed): Lines | undefined {
    both.error = feed.source.error;
    close();
    return both.error ? undefined : missingEnding(feed);
  }

  /** An owner that dies may have given the store more lines than the fallback. The reader still needs a last one. */
  function missingEnding(feed: Feed): Lines | undefined {
    if (!leader?.latest || leader === feed) return undefined;
    const ending = feed.latest ? lastLineOf(feed.latest) : errorLine("run_lost");
    return ending.text === lastLineOf(leader.latest).text ? undefined : ending;
  }

  function close(): void {
    both.ended = true;
    clearTimeout(quietTimer);
    store?.source.close();
    fallback?.source.close();
  }

  return both;
}

function lastLineOf(lines: Lines): Lines {
  return skipLines(lines, lines.count - 1);
}
