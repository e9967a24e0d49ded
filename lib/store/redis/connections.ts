import { randomUUID } from "node:crypto";
import { type OwnClient, openLink, type RedisClient } from "./link.js";
import { channelOf, keysOf, PROBE, type Script } from "./scripts.js";

/** Hears a channel's messages. `""` says only that there may be news: the listener should go and look. */
export type ChannelListener = (message: string) => void;

/** The store's two connections, one for commands and one for subscriptions. */
export interface Connections {
  readonly leaseMs: number;
  /** The store has been closed. Followers may still be reading. */
  isClosed: boolean;
  /** Neither the store nor the user's client has been closed. */
  isWanted(): boolean;
  /** Redis has answered for half a lease, so an owner that was cut off with us has had time to return. */
  isSettled(): boolean;
  /** Rejects if the Redis user lacks a permission that the store needs. */
  checkAccess(): Promise<unknown>;
  /** Runs a script, which must be safe to repeat. Rejects once Redis has been unusable for `leaseMs`. */
  run(script: Script, keys: string[], args: string[]): Promise<unknown>;
  /** Listens to a channel, until the returned function is called. The listener hears `""` once it is in effect. */
  listen(channel: string, listener: ChannelListener): () => void;
  close(): void;
}

/** A subscriber only listens, so it has to ask to find out that its connection has gone silent. */
const PING_MS = 1000;

/** Opens the store's connections, like the user's own. */
export function connect(user: RedisClient, leaseMs: number): Connections {
  const channels = new Map<string, { listeners: Set<ChannelListener>; notify: ChannelListener }>();
  let troubleAt = -Infinity;
  let access: Promise<unknown> | undefined;
  let database = databaseOf(user);
  let pinger: NodeJS.Timeout | undefined;
  let isPinging = false;
  let mayHaveMissed = false;

  const hooks = {
    isNeeded: () => channels.size > 0 || connections.isWanted(),
    onTrouble() {
      troubleAt = performance.now();
    },
  };
  database.catch(() => {});
  const commands = openLink(user, leaseMs, {
    ...hooks,
    async prepare(client) {
      database = database.catch(() => databaseOf(user));
      const index = await database;
      if (index !== undefined) await client.select?.(index);
    },
  });
  const subscriber = openLink(user, leaseMs, {
    ...hooks,
    prepare: (client) =>
      Promise.all([...channels].map(([channel, { notify }]) => client.subscribe(channel, notify))),
    onChange() {
      if (!mayHaveMissed) notifyAll();
      mayHaveMissed = true;
      void ping();
    },
  });

  function notifyAll(): void {
    for (const { notify } of channels.values()) notify("");
  }

  /** Once the subscriber has answered again after a break, every listener looks for what it has missed. */
  async function ping(): Promise<void> {
    if (isPinging || channels.size === 0) return;
    isPinging = true;
    const isBack = await subscriber.use(roundTrip).then(
      () => true,
      () => false,
    );
    isPinging = false;
    if (!isBack || !mayHaveMissed) return;
    mayHaveMissed = false;
    notifyAll();
  }

  const connections: Connections = {
    leaseMs,
    isClosed: false,
    isWanted: () => !connections.isClosed && user.isOpen,
    isSettled: () => performance.now() - troubleAt > leaseMs / 2,

    checkAccess() {
      access ??= Promise.all([subscriber.use(roundTrip), connections.run(PROBE, keysOf(""), [])]).catch(
        (error) => {
          access = undefined;
          throw error;
        },
      );
      return access;
    },

    run(script, keys, args) {
      const call = { keys, arguments: args };
      return commands.use((client, lacksScript) =>
        lacksScript ? client.eval(script.source, call) : client.evalSha(script.sha, call),
      );
    },

    listen(channel, listener) {
      let shared = channels.get(channel);
      if (!shared) {
        const listeners = new Set([listener]);
        const notify = (message: string): void => {
          for (const each of listeners) each(message);
        };
        shared = { listeners, notify };
        channels.set(channel, shared);
        pinger ??= setInterval(ping, Math.min(PING_MS, leaseMs / 4)).unref();
        // If this fails for good, the connection is replaced, and the next one subscribes to every channel.
        subscriber
          .use(async (client) => listeners.size > 0 && client.subscribe(channel, notify))
          .then(
            () => (listeners.size > 0 ? notify("") : unsubscribe(channel, notify)),
            () => notify(""),
          );
      }
      const { listeners, notify } = shared;
      listeners.add(listener);
      return () => {
        if (!listeners.delete(listener) || listeners.size > 0) return;
        channels.delete(channel);
        unsubscribe(channel, notify);
        if (channels.size > 0) return;
        clearInterval(pinger);
        pinger = undefined;
      };
    },

    close() {
      connections.isClosed = true;
      notifyAll();
      for (const link of [commands, subscriber]) link.release();
    },
  };

  function unsubscribe(channel: string, notify: ChannelListener): void {
    subscriber.ifConnected((client) => client.unsubscribe(channel, notify));
  }

  return connections;
}

/** A sentinel and a cluster have no `PING` for their subscriber. This also proves the right to use our channels. */
async function roundTrip(client: OwnClient): Promise<void> {
  const [channel, ignore] = [channelOf(randomUUID(), "probe"), () => {}];
  await client.subscribe(channel, ignore);
  await client.unsubscribe(channel, ignore);
}

/** A copy of a client has its options, but not the database that it has since selected. Only Redis knows that. */
async function databaseOf(user: RedisClient): Promise<number | undefined> {
  if (!("select" in user && "options" in user) || !user.isOpen) return undefined;
  try {
    const info = await (user as unknown as { sendCommand(args: string[]): Promise<unknown> }).sendCommand([
      "CLIENT",
      "INFO",
    ]);
    const index = Number(/ db=(\d+)/.exec(String(info))?.[1] ?? 0);
    return index === ((user.options as { database?: number }).database ?? 0) ? undefined : index;
  } catch (error) {
    // Where the command is forbidden or unknown, the options are all that there is to go by.
    if (/^(NOPERM|ERR)\b/.test((error as Error).message)) return undefined;
    throw error;
  }
}
