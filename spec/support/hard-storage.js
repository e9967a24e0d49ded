import { setTimeout as sleep } from "node:timers/promises";
import { mapStorage } from "run-output-stream/chat";

/** Returns a storage that passes each call through `around(call, { method, args })`, which a test can replace. */
export function intercepted(inner, around = (call) => call()) {
  const storage = { around, inner };
  for (const method of ["read", "append", "delete"]) {
    storage[method] = async (...args) => storage.around(() => inner[method](...args), { method, args });
  }
  return storage;
}

/** A `Map` whose calls arrive late and whose answers come back later still, so that both are out of order. */
export function slowStorage(map = new Map(), seed = 1) {
  const delay = () => {
    seed = (seed * 48271) % 2147483647;
    return sleep(seed % 6);
  };
  return intercepted(mapStorage(map), async (call) => {
    const answer = await delay().then(call);
    await delay();
    return answer;
  });
}

/** A storage's answer that never comes. */
export const never = () => new Promise(() => {});

/** Tells an append whose entries have this text from every other call. */
export const appends =
  (text) =>
  ({ method, args }) =>
    method === "append" && args[2].join().includes(text);
