import { AsyncResource } from "node:async_hooks";
import { toError } from "../../sdk/errors.js";

type ScriptCall = { keys: string[]; arguments: string[] };

/** What the store uses of a node-redis client, cluster or sentinel. Described by shape, so that any modules fit. */
export interface RedisClient {
  readonly isOpen: boolean;
  duplicate(overrides?: never): unknown;
  eval(source: string, call: ScriptCall): Promise<unknown>;
  evalSha(sha: string, call: ScriptCall): Promise<unknown>;
}

/** A client that the store has made for itself. */
export interface OwnClient extends RedisClient {
  connect(): Promise<unknown>;
  destroy(): unknown;
  unref?(): void;
  select?(database: number): Promise<unknown>;
  on(event: string, listener: () => void): unknown;
  subscribe(channel: string, listener: (message: string) => void): Promise<unknown>;
  unsubscribe(channel: string, listener: (message: string) => void): Promise<unknown>;
}

/** One connection of the store's own, which is replaced whenever it breaks or goes silent. */
export interface Link {
  /**
   * Runs an operation, which must be safe to repeat. Rejects once Redis has been unusable for `leaseMs`.
   * `lacksScript` is true for the try that follows a `NOSCRIPT` reply.
   */
  use<T>(operation: (client: OwnClient, lacksScript: boolean) => Promise<T>): Promise<T>;
  /** Runs an operation that only the current connection needs, and that nobody waits for. */
  ifConnected(operation: (client: OwnClient) => Promise<unknown>): void;
  /** Drops the connection now, if nothing needs it. */
  release(): void;
}

/** What a link asks and reports. */
export interface LinkHooks {
  /** Gets each new connection ready. */
  prepare(client: OwnClient): Promise<unknown>;
  /** Says whether to keep an idle connection. */
  isNeeded(): boolean;
  /** An operation has failed, or has had no reply in time. */
  onTrouble(): void;
  /** The connection has broken or moved, so a message may have been missed. */
  onChange?(): void;
}

interface Operation {
  attempt(lacksScript?: boolean): void;
  giveUp(): void;
  /** Ticks are counted in place of time, so that a blocked event loop is not taken for a silent Redis. */
  ticks: number;
  /** Unset while it waits to be tried again. */
  sentAtTick: number | undefined;
}

const RETRY_MS = 50;
const LONGEST_SILENCE_MS = 2000;
/** A cluster and a sentinel reconnect by themselves, and each has its own events for that. */
const CHANGE_EVENTS = ["error", "node-error", "client-error", "topology-change"];
/** The replies that no retry will change. */
const FORBIDDEN = /^(NOPERM|WRONGPASS|NOAUTH)\b|^ERR (ACL failure|.*The user executing the script can't)/;

/** Opens a connection with the user's settings. With one of its own, the store waits behind no other command. */
export function openLink(user: RedisClient, leaseMs: number, hooks: LinkHooks): Link {
  const tickMs = Math.min(leaseMs / 10, 250);
  const pending = new Set<Operation>();
  let current: { client: OwnClient; ready: Promise<unknown>; isReady: boolean } | undefined;
  let timer: NodeJS.Timeout | undefined;
  /** Doubles with each connection that is dropped unanswered, since a large line can take long. */
  let patience = 1;

  // A socket holds the `AsyncLocalStorage` values of whoever opens it, so it is opened as the store's creator.
  const open = AsyncResource.bind(() => {
    drop();
    const { socket } = (user as { options?: { socket?: object } }).options ?? {};
    const client = user.duplicate({
      // The link retries and times out by itself, and expects replies as text.
      socket: { ...socket, reconnectStrategy: false, socketTimeout: undefined },
      commandOptions: { timeout: undefined },
    } as never) as OwnClient;
    for (const event of CHANGE_EVENTS)
      client.on(event, () => current?.client === client && hooks.onChange?.());
    // An operation, a run or a follower has a timer that keeps the process alive; an idle store should not.
    client.unref?.();
    const opened = { client, isReady: false, ready: client.connect().then(() => hooks.prepare(client)) };
    opened.ready
      .then(
        () => (opened.isReady = true),
        () => current === opened && drop(),
      )
      // A connection that was still being made when it was dropped would otherwise stay open.
      .then(() => current === opened || destroy(client));
    timer ??= setInterval(tick, tickMs).unref();
    current = opened;
    return opened;
  });

  function drop(): void {
    if (current) destroy(current.client);
    current = undefined;
  }

  function release(): void {
    if (pending.size > 0 || hooks.isNeeded()) return;
    drop();
    clearInterval(timer);
    timer = undefined;
  }

  function tick(): void {
    const silentTicks = (Math.min(leaseMs / 4, LONGEST_SILENCE_MS) * patience) / tickMs;
    let isSilent = false;
    for (const operation of pending) {
      isSilent ||= operation.ticks - (operation.sentAtTick ?? Infinity) >= silentTicks;
      if (++operation.ticks * tickMs > leaseMs) operation.giveUp();
    }
    if (isSilent) {
      patience = Math.min(2 * patience, 4);
      drop();
      hooks.onTrouble();
      hooks.onChange?.();
      for (const operation of pending) operation.attempt();
    }
    if (pending.size === 0) timer?.unref();
    release();
  }

  function use<T>(send: (client: OwnClient, lacksScript: boolean) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      let attempts = 0;
      let cause: Error | undefined;
      const fail = (message: string): void => {
        pending.delete(operation);
        reject(new Error(`${message}${cause ? `: ${cause.message || cause.name}` : "."}`, { cause }));
      };
      const succeed = (reply: T): void => {
        patience = 1;
        pending.delete(operation);
        resolve(reply);
      };
      const operation: Operation = {
        ticks: 0,
        sentAtTick: undefined,
        giveUp: () => fail(`The run store could not use Redis for ${leaseMs} ms (leaseMs)`),
        attempt(lacksScript = false) {
          const attempt = ++attempts;
          const isLatest = () => attempt === attempts && pending.has(operation);
          operation.sentAtTick = operation.ticks;
          const { client, ready, isReady } =
            current && (!current.isReady || current.client.isOpen) ? current : open();
          timer?.ref();
          (isReady ? send(client, lacksScript) : ready.then(() => send(client, lacksScript))).then(
            succeed,
            (thrown) => {
              if (!isLatest()) return;
              cause = toError(thrown);
              if (!lacksScript && cause.message.startsWith("NOSCRIPT")) return operation.attempt(true);
              if (FORBIDDEN.test(cause.message)) return fail(NEEDS_PERMISSION);
              operation.sentAtTick = undefined;
              hooks.onTrouble();
              setTimeout(() => isLatest() && operation.attempt(), RETRY_MS);
            },
          );
        },
      };
      pending.add(operation);
      operation.attempt();
    });
  }

  open();
  return {
    use,
    release,
    ifConnected(send) {
      const { client, ready } = current ?? {};
      ready?.then(() => send(client as OwnClient)).catch(() => {});
    },
  };
}

const NEEDS_PERMISSION =
  "The run store's Redis user needs permission for scripts, the keys ~run-output-stream:* and the Pub/Sub channels &run-output-stream:*";

function destroy(client: OwnClient): void {
  // It throws or rejects for a client that is closed already.
  (async () => client.destroy())().catch(() => {});
}
