import { randomUUID } from "node:crypto";
import type { OwnClient, RedisClient } from "./client.js";
import { type LinkHooks, RedisLink } from "./link.js";
import { channelOf } from "./scripts.js";

/** Hears a channel's messages. */
export type ChannelListener = (message: string) => void;

/** In place of a message, says only that there may be news: the listener should go and look. */
export const GO_AND_LOOK = "";

/** One subscription, which all listeners of a channel share. */
interface Subscription {
  listeners: Set<ChannelListener>;
  notify: ChannelListener;
}

/** A subscriber only listens, so it has to ask to find out that its connection has gone silent. */
const LONGEST_PING_MS = 1000;

/** The store's connection for Pub/Sub. */
export class Subscriber {
  readonly #subscriptions = new Map<string, Subscription>();
  readonly #link: RedisLink;
  readonly #pingMs: number;
  #pinger: NodeJS.Timeout | undefined;
  #isPinging = false;
  /** The connection has broken, and has not answered since. */
  #mayHaveMissed = false;

  constructor(user: RedisClient, leaseMs: number, hooks: Pick<LinkHooks, "isNeeded" | "onTrouble">) {
    this.#pingMs = Math.min(LONGEST_PING_MS, leaseMs / 4);
    this.#link = new RedisLink(user, leaseMs, {
      ...hooks,
      prepare: (client) => this.#subscribeToAll(client),
      onChange: () => this.#onChange(),
    });
  }

  get hasListeners(): boolean {
    return this.#subscriptions.size > 0;
  }

  /** Listens to a channel, until the returned function is called. A channel's first listener is told to look once that is in effect. */
  listen(channel: string, listener: ChannelListener): () => void {
    const subscription = this.#subscriptions.get(channel) ?? this.#subscribe(channel, listener);
    subscription.listeners.add(listener);
    return () => {
      const wasListening = subscription.listeners.delete(listener);
      if (wasListening && subscription.listeners.size === 0) this.#forget(channel, subscription);
    };
  }

  /** Resolves once Redis has answered. A sentinel and a cluster have no `PING` for this. It also proves the right to our channels. */
  roundTrip(): Promise<void> {
    return this.#link.use(async (client) => {
      const channel = channelOf(randomUUID(), "probe");
      const ignore = () => {};
      await client.subscribe(channel, ignore);
      await client.unsubscribe(channel, ignore);
    });
  }

  /** Tells every listener to look. */
  wakeAll(): void {
    for (const { notify } of this.#subscriptions.values()) notify(GO_AND_LOOK);
  }

  /** Drops the connection now, if nothing needs it. */
  release(): void {
    this.#link.release();
  }

  #subscribe(channel: string, first: ChannelListener): Subscription {
    const listeners = new Set([first]);
    const notify = (message: string): void => {
      for (const listener of listeners) listener(message);
    };
    this.#subscriptions.set(channel, { listeners, notify });
    this.#pinger ??= setInterval(() => this.#ping(), this.#pingMs).unref();

    const subscribed = this.#link.use(async (client) => {
      if (listeners.size > 0) await client.subscribe(channel, notify);
    });
    subscribed.then(
      () => (listeners.size > 0 ? notify(GO_AND_LOOK) : this.#unsubscribe(channel, notify)),
      // The connection is being replaced, and the next one subscribes to every channel.
      () => notify(GO_AND_LOOK),
    );
    return { listeners, notify };
  }

  #subscribeToAll(client: OwnClient): Promise<unknown> {
    const all = [...this.#subscriptions];
    return Promise.all(all.map(([channel, { notify }]) => client.subscribe(channel, notify)));
  }

  #forget(channel: string, { notify }: Subscription): void {
    this.#subscriptions.delete(channel);
    this.#unsubscribe(channel, notify);
    if (this.hasListeners) return;
    clearInterval(this.#pinger);
    this.#pinger = undefined;
  }

  #unsubscribe(channel: string, notify: ChannelListener): void {
    this.#link.ifConnected((client) => client.unsubscribe(channel, notify));
  }

  #onChange(): void {
    if (!this.#mayHaveMissed) this.wakeAll();
    this.#mayHaveMissed = true;
    void this.#ping();
  }

  /** Once the connection answers again after a break, every listener looks for what it has missed. */
  async #ping(): Promise<void> {
    if (this.#isPinging || !this.hasListeners) return;
    this.#isPinging = true;
    try {
      await this.roundTrip();
    } catch {
      // The next ping tries again.
      return;
    } finally {
      this.#isPinging = false;
    }
    if (!this.#mayHaveMissed) return;
    this.#mayHaveMissed = false;
    this.wakeAll();
  }
}
