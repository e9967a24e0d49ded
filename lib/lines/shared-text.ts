/** A large text, and its bytes once a response has needed them. Hold this object for as long as you hold either. */
export interface SharedText {
  readonly text: string;
  bytes?: Buffer;
}

/** Below this, a copy for each follower costs less than looking for another. */
export const SHARED_LENGTH = 2 ** 18;

/** By length: the large texts that somebody still holds. */
const held = new Map<number, WeakRef<SharedText>[]>();
const released = new FinalizationRegistry<number>((length) => {
  const left = held.get(length)?.filter((ref) => ref.deref()) ?? [];
  if (left.length > 0) held.set(length, left);
  else held.delete(length);
});

/** Returns the one copy of a text, so that the stalled followers of a large line do not hold one each. */
export function shareText(text: string): SharedText {
  if (text.length < SHARED_LENGTH) return { text };
  const candidates = held.get(text.length) ?? [];
  const found = candidates.map((ref) => ref.deref()).find((shared) => shared?.text === text);
  if (found) return found;
  const shared = { text };
  // Only the latest few are compared, so that many texts of one length cost linear time.
  held.set(text.length, [new WeakRef(shared), ...candidates.slice(0, 3)]);
  released.register(shared, text.length);
  return shared;
}
