import { toError } from "../sdk/errors.js";
import type { Script } from "./scripts.js";

type ScriptCall = { keys: string[]; arguments: string[] };

/** What the store uses of a node-redis client. Described by shape, so that it fits whatever its modules. */
export interface RedisClient {
  readonly isOpen: boolean;
  readonly options?: { socket?: object };
  duplicate(overrides?: never): unknown;
  eval(source: string, call: ScriptCall): Promise<unknown>;
  evalSha(sha: string, call: ScriptCall): Promise<unknown>;
}

interface OwnClient extends RedisClient {
  connect(): Promise<unknown>;
  destroy(): void;
  unref?(): void;
  on(event: "error" | "ready", listener: () => void): unknown;
  subscribe(channel: string, listener: (message: string) => void): Promise<unknown>;
  unsubscribe(channel: string, listener: (message: string) => void): Promise<unknown>;
}

/** Hears a channel's messages. `""` says only that there may be news: the listener should go and look. */
export type ChannelListener = (message: string) => void;

const RETRY_MS = 50;

/**
 * The store's two connections, one for commands and one for subscriptions. They are its own, so that it waits
 * neither behind the user's commands nor for a reconnection that backs off for seconds.
 */
export class Connections {
  isClosed = false;
  /** When a connection was last seen to be down, by `performance.now()`. */
  troubleAt = -Infinity;
  readonly #users: RedisClient;
  readonly #commands: OwnClient;
  readonly #subscriber: OwnClient;
  readonly #patienceMs: number;
  readonly #channels = new Map<string, { listeners: Set<ChannelListener>; tell: ChannelListener }>();
  /** Told whenever a message may have been missed. */
  readonly #watchers = new Set<() => void>();

  /** @param patienceMs how long a command is tried before Redis counts as unreachable. */
  constructor(client: RedisClient, patienceMs: number) {
    this.#users = client;
    this.#patienceMs = patienceMs;
    this.#commands = this.#connect();
    this.#subscriber = this.#connect();
    this.#subscriber.on("ready", () => this.#alert());
  }

  /** Runs a script, which must be safe to repeat. Rejects once Redis has been unreachable for too long. */
  run(script: Script, keys: string[], args: string[]): Promise<unknown> {
    const call = { keys, arguments: args };
    return new Promise((resolve, reject) => {
      let cause: Error | undefined;
      let isLate = false;
      const giveUp = (): void => {
        isLate = true;
        clearTimeout(timer);
        const detail = cause ? `: ${cause.message || cause.name}` : ".";
        reject(
          new Error(`The run store could not use Redis for ${this.#patienceMs} ms (leaseMs)${detail}`, {
            cause,
          }),
        );
      };
      const timer = setTimeout(giveUp, this.#patienceMs);
      const succeed = (reply: unknown): void => {
        clearTimeout(timer);
        resolve(reply);
      };
      const attempt = (isKnown = true): void => {
        if (isLate) return;
        // Followers may still be reading after close().
        const client = this.isClosed ? this.#users : this.#commands;
        (isKnown ? client.evalSha(script.sha, call) : client.eval(script.source, call)).then(
          succeed,
          (thrown) => {
            cause = toError(thrown);
            if (isKnown && cause.message.startsWith("NOSCRIPT")) attempt(false);
            else if (client.isOpen || this.#users.isOpen) setTimeout(attempt, RETRY_MS);
            else giveUp();
          },
        );
      };
      attempt();
    });
  }

  /** Listens to a channel, until the returned function is called. The listener hears `""` once it is in effect. */
  listen(channel: string, listener: ChannelListener): () => void {
    const listeners = new Set<ChannelListener>();
    const tell = (message: string): void => {
      for (const each of listeners) each(message);
    };
    const shared = this.#channels.get(channel) ?? { listeners, tell };
    shared.listeners.add(listener);
    if (!this.#channels.has(channel)) {
      this.#channels.set(channel, shared);
      this.#subscribe(channel, tell);
    }
    return () => {
      if (!shared.listeners.delete(listener) || shared.listeners.size > 0) return;
      this.#channels.delete(channel);
      this.#unsubscribe(channel, shared.tell);
    };
  }

  /** Calls `watcher` when a connection drops or returns, and on `close`, until the returned function is called. */
  watch(watcher: () => void): () => void {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  /** Drops both connections. */
  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    for (const client of [this.#commands, this.#subscriber]) if (client.isOpen) client.destroy();
    this.#alert();
  }

  #connect(): OwnClient {
    const reconnectStrategy = () => !this.isClosed && this.#users.isOpen && 2 * RETRY_MS;
    const client = this.#users.duplicate({
      socket: { ...this.#users.options?.socket, reconnectStrategy },
      // `run` retries and times out by itself, and expects replies as text.
      disableOfflineQueue: true,
      commandOptions: { timeout: undefined },
    } as never) as OwnClient;
    client.on("error", () => {
      this.troubleAt = performance.now();
      this.#alert();
    });
    // A run or a follower has a timer that keeps the process alive; an idle store should not.
    client.unref?.();
    // A connection that was still being made when the store closed would otherwise stay open.
    client.connect().then(
      () => this.isClosed && client.isOpen && client.destroy(),
      () => {},
    );
    return client;
  }

  #subscribe(channel: string, tell: ChannelListener): void {
    const isWanted = () => this.#channels.get(channel)?.tell === tell;
    if (this.isClosed || !isWanted()) return;
    this.#subscriber.subscribe(channel, tell).then(
      () => (isWanted() ? tell("") : this.#unsubscribe(channel, tell)),
      () => setTimeout(() => this.#subscribe(channel, tell), RETRY_MS).unref(),
    );
  }

  /** The client subscribes again after a reconnection to whatever it has not been able to leave. */
  #unsubscribe(channel: string, tell: ChannelListener): void {
    if (this.isClosed || !this.#subscriber.isOpen) return;
    this.#subscriber
      .unsubscribe(channel, tell)
      .catch(() => setTimeout(() => this.#unsubscribe(channel, tell), RETRY_MS).unref());
  }

  #alert(): void {
    for (const watcher of this.#watchers) watcher();
  }
}
