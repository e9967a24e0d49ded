/** A large text, and its bytes once a response has needed them. Hold this object for as long as you hold either. */
export interface SharedText {
  readonly text: string;
  bytes?: Buffer;
}

/** Below this, a copy for each follower costs less than looking for another. */
export const SHARED_LENGTH = 2 ** 18;

/** Only the latest texts are looked through, so that the search stays short. */
const MOST_RECENT = 64;

let recent: WeakRef<SharedText>[] = [];

/** Returns the one copy of a text, so that the stalled followers of a large line do not hold one each. */
export function shareText(text: string): SharedText {
  if (text.length < SHARED_LENGTH) return { text };
  const found = recent.map((ref) => ref.deref()).find((shared) => shared?.text === text);
  if (found) return found;
  const shared = { text };
  const alive = recent.filter((ref) => ref.deref());
  recent = [new WeakRef(shared), ...alive].slice(0, MOST_RECENT);
  return shared;
}
