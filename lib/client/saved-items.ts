// A saved chat as a page has it: a list of turns, or of the messages that `toUiMessages` makes of them.

/** One item of a saved chat: a turn, or a message of `toUiMessages`. */
export interface SavedItem {
  id: string;
  message?: { id: string } | undefined;
  view?: { status: string } | undefined;
  leftOutVersion?: string | undefined;
  role?: string | undefined;
  metadata?: unknown;
}

/** What a message of `toUiMessages` has in its `metadata`, and a turn has elsewhere. */
type Metadata = { status?: unknown; leftOutVersion?: unknown } | undefined;

/** Returns whether the chat has the user's message with this id. */
export function hasMessage(items: SavedItem[], id: string): boolean {
  return items.some((item) => item.id === id || item.message?.id === id);
}

/** Returns whether the chat's last turn is still being answered. */
export function isRunning(items: SavedItem[]): boolean {
  const last = items.at(-1);
  const answer = last?.view ?? (last?.metadata as Metadata);
  return answer?.status === "running";
}

/**
 * Returns the whole chat, from what the page knows and the server's newest turns. Returns `undefined` if that is not
 * enough: turns may lie between the two, or the model has lost or regained an earlier one.
 */
export function joinNewest<TItem extends SavedItem>(known: TItem[], newest: TItem[]): TItem[] | undefined {
  if (leftOutVersionOf(known) !== leftOutVersionOf(newest)) return undefined;
  // An edit keeps the id of the user's message, so only a turn's own id, which its answer has, says what came before.
  const indexInNewest = newest.findIndex(({ role }) => role !== "user");
  const indexInKnown = known.findIndex(({ id }) => id === newest[indexInNewest]?.id);
  if (indexInKnown < 0) return undefined;
  return [...known.slice(0, indexInKnown - indexInNewest), ...newest];
}

function leftOutVersionOf(items: SavedItem[]): unknown {
  const last = items.at(-1);
  return last?.leftOutVersion ?? (last?.metadata as Metadata)?.leftOutVersion;
}
