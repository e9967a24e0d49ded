import { type OwnClient, type RedisClient, selectedDatabase } from "./client.js";
import { RedisLink } from "./link.js";
import { keysOf, PROBE, type Script } from "./scripts.js";
import { type ChannelListener, Subscriber } from "./subscriber.js";

/** One run in Redis. */
export interface RedisRun {
  connections: Connections;
  keys: string[];
  /** Tells this run from a later one with the same id. */
  token: string;
}

/** The store's two connections, one for commands and one for subscriptions. Both have the user's settings. */
export class Connections {
  readonly leaseMs: number;
  /** The store has been closed. Followers may still be reading. */
  isClosed = false;
  readonly #user: RedisClient;
  readonly #commands: RedisLink;
  readonly #subscriber: Subscriber;
  #database: Promise<number | undefined>;
  #access: Promise<unknown> | undefined;
  #troubleAt = -Infinity;

  constructor(user: RedisClient, leaseMs: number) {
    this.leaseMs = leaseMs;
    this.#user = user;
    this.#database = selectedDatabase(user);
    // `#selectDatabase` asks again if this fails.
    this.#database.catch(() => {});
    const hooks = {
      isNeeded: () => this.#subscriber.hasListeners || this.isWanted(),
      onTrouble: () => {
        this.#troubleAt = performance.now();
      },
    };
    this.#commands = new RedisLink(user, leaseMs, {
      ...hooks,
      prepare: (client) => this.#selectDatabase(client),
    });
    this.#subscriber = new Subscriber(user, leaseMs, hooks);
  }

  /** Says that neither the store nor the user's client has been closed. */
  isWanted(): boolean {
    return !this.isClosed && this.#user.isOpen;
  }

  /** Says that Redis has answered for half a lease, so an owner that was cut off with us has had time to return. */
  isSteady(): boolean {
    return performance.now() - this.#troubleAt > this.leaseMs / 2;
  }

  /** Rejects if the Redis user lacks a permission that the store needs. Once it has passed, it asks no more. */
  checkAccess(): Promise<unknown> {
    if (!this.#access) {
      this.#access = Promise.all([this.#subscriber.roundTrip(), this.run(PROBE, keysOf(""), [])]);
      this.#access.catch(() => {
        this.#access = undefined;
      });
    }
    return this.#access;
  }

  /** Runs a script, which must be safe to repeat. Rejects once Redis has been unusable for `leaseMs`. */
  run(script: Script, keys: string[], args: string[]): Promise<unknown> {
    const call = { keys, arguments: args };
    return this.#commands.use((client, lacksScript) =>
      lacksScript ? client.eval(script.source, call) : client.evalSha(script.sha, call),
    );
  }

  /** Listens to a channel, until the returned function is called. */
  listen(channel: string, listener: ChannelListener): () => void {
    return this.#subscriber.listen(channel, listener);
  }

  close(): void {
    this.isClosed = true;
    this.#subscriber.wakeAll();
    this.#commands.release();
    this.#subscriber.release();
  }

  async #selectDatabase(client: OwnClient): Promise<void> {
    this.#database = this.#database.catch(() => selectedDatabase(this.#user));
    const index = await this.#database;
    if (index !== undefined) await client.select?.(index);
  }
}
