/** Keeps back the first half of a surrogate pair at the end of a delta, so that the pair is reported whole. */
export class PairJoiner {
  #half = "";

  /** Takes the next delta, and returns the text that can be reported now. That may be empty. */
  add(delta: string): string {
    const text = this.#half + delta;
    const last = delta.charCodeAt(delta.length - 1);
    const endsInHalf = last >= 0xd800 && last <= 0xdbff;
    this.#half = endsInHalf ? delta.slice(-1) : "";
    return endsInHalf ? text.slice(0, -1) : text;
  }

  /** Returns the half that nothing has followed, or `""`. */
  flush(): string {
    const half = this.#half;
    this.#half = "";
    return half;
  }
}
