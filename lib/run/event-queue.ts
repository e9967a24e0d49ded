/** A first-in, first-out queue that one reader can wait on. */
export class EventQueue<TEvent> {
  /** New events go in here, and change sides when the other has been read. */
  #incoming: TEvent[] = [];
  /** The oldest events, last first. */
  #outgoing: TEvent[] = [];
  #wake: (() => void) | undefined;

  /** How many events are unread. */
  get size(): number {
    return this.#incoming.length + this.#outgoing.length;
  }

  /** Adds an event. */
  push(event: TEvent): void {
    this.#incoming.push(event);
    this.#wake?.();
    this.#wake = undefined;
  }

  /** Takes the oldest event, if there is one. */
  shift(): TEvent | undefined {
    if (this.#outgoing.length === 0) {
      const empty = this.#outgoing;
      this.#outgoing = this.#incoming.reverse();
      this.#incoming = empty;
    }
    return this.#outgoing.pop();
  }

  /** Resolves at the next `push`. */
  pushed(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  /** Drops every unread event. */
  clear(): void {
    this.#incoming = [];
    this.#outgoing = [];
  }
}
