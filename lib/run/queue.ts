/** First in, first out. Unlike an array's `shift`, this stays fast with a million items. */
export class Queue<TItem> {
  size = 0;
  /** The newest items, in order. They are moved to `#outgoing` when that is empty. */
  #incoming: TItem[] = [];
  /** The oldest items, last first. */
  #outgoing: TItem[] = [];

  /** Adds an item. */
  push(item: TItem): void {
    this.#incoming.push(item);
    this.size++;
  }

  /** Takes the oldest item, if there is one. */
  shift(): TItem | undefined {
    if (this.size === 0) return undefined;
    this.size--;
    if (this.#outgoing.length === 0) {
      const empty = this.#outgoing;
      this.#outgoing = this.#incoming.reverse();
      this.#incoming = empty;
    }
    return this.#outgoing.pop();
  }
}
