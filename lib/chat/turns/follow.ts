// Gives a turn as one sequence of lines, on any instance, through the journal alone if need be.
import type { LineSource, Lines, OpenLines } from "../../lines/lines.js";
import { type StoredRun, toStoredRun } from "../../lines/stored-run.js";
import { toError } from "../../sdk/errors.js";
import type { LineStore } from "../../store/line-store.js";
import type { Snapshot } from "../journal/snapshot.js";
import type { JoinWatch } from "../journal/watches.js";
import { lastRun, type Turn } from "./facts.js";
import { encodeLines, type Line } from "./turn-lines.js";

/** How a turn is followed. */
export interface Following {
  /** How many of its records to leave out. */
  after: number;
  /** The lines of its current run, if the caller has just started that. */
  live?: OpenLines | undefined;
  lineStore: LineStore;
  joinWatch: JoinWatch;
  /** Stops its current run. */
  stop(): Promise<unknown>;
}

/** Returns a turn as one sequence, up to the end of its current run. */
export function followTurn(chat: Snapshot, turn: Turn, following: Following): StoredRun {
  const { after, live, lineStore, joinWatch, stop } = following;
  const { runId, after: earlierCount } = lastRun(turn);
  const fromJournal: OpenLines = (from) => openWatched(chat, joinWatch, earlierCount + from);
  const openRun = turn.end ? undefined : (live ?? lineStore.follow(runId, fromJournal));

  function open(from: number): LineSource {
    if (!openRun) return withStoredLines(chat, turn.lines.slice(from), noLines());
    const run = openRun(Math.max(from - earlierCount, 0));
    return withStoredLines(chat, turn.lines.slice(from, earlierCount), run);
  }

  const total = turn.end ? turn.lines.length : undefined;
  return toStoredRun(runId, { after, total, turnId: turn.id, open, stop });
}

/** Reads the running turn from the journal, after its first `from` lines. */
function openWatched(chat: Snapshot, joinWatch: JoinWatch, from: number): LineSource {
  const { watch, leave } = joinWatch(chat);
  const { lines } = watch.chat.latest as Turn;
  const polled = watch.lines.open(Math.max(from - lines.length, 0));
  const source: LineSource = {
    read: () => polled.read(),
    get ended() {
      return polled.ended;
    },
    get error() {
      return watch.error;
    },
    onReadable() {},
    close() {
      polled.close();
      leave();
    },
  };
  polled.onReadable = () => source.onReadable();
  return withStoredLines(watch.chat, lines.slice(from), source);
}

/** Returns a source that gives lines of a snapshot, once their large values are loaded, and then those of `rest`. */
function withStoredLines(chat: Snapshot, stored: Line[], rest: LineSource): LineSource {
  if (stored.length === 0) return rest;
  let state: "loading" | "loaded" | "failed" = "loading";
  let unread: Lines | undefined;
  let failure: Error | undefined;

  const source: LineSource = {
    read() {
      if (state !== "loaded") return undefined;
      const lines = unread ?? rest.read();
      unread = undefined;
      return lines;
    },
    get ended() {
      return state === "failed" || (state === "loaded" && rest.ended);
    },
    get error() {
      return failure ?? rest.error;
    },
    onReadable() {},
    close: () => rest.close(),
  };

  async function load(): Promise<void> {
    try {
      unread = encodeLines(await chat.load(stored));
      state = "loaded";
    } catch (thrown) {
      failure = toError(thrown);
      state = "failed";
    }
    source.onReadable();
  }

  rest.onReadable = () => source.onReadable();
  void load();
  return source;
}

function noLines(): LineSource {
  return { read: () => undefined, ended: true, onReadable() {}, close() {} };
}
