// node-redis can reconnect by itself, but not in the way that a lease needs:
// - It reconnects only when the socket closes or fails. After a failover or a dropped route, a socket can stay open
//   and silent for minutes. `pingInterval` does not replace such a socket, and `socketTimeout` also closes one that
//   is merely idle, as a subscriber's is.
// - It rejects the commands that were awaiting a reply, since it cannot know that they are safe to repeat. Ours are.
// - It does not try again after a reply such as LOADING, READONLY or OOM.
// So a link needs its own retries and its own way to replace a connection, and it uses those for every break.
import { AsyncResource } from "node:async_hooks";
import { toError } from "../../sdk/errors.js";
import { copyClient, destroyClient, type OwnClient, type RedisClient } from "./client.js";

/** Sends a command, which must be safe to repeat. `lacksScript` is true for the try that follows a `NOSCRIPT` reply. */
type Send<T> = (client: OwnClient, lacksScript: boolean) => Promise<T>;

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

interface Connection {
  client: OwnClient;
  ready: Promise<unknown>;
  isReady: boolean;
}

/** A call of `use` that has no answer yet. */
interface Operation {
  send: Send<unknown>;
  resolve(reply: unknown): void;
  reject(error: Error): void;
  tries: number;
  lastError: Error | undefined;
  /** Its age. Ticks are counted in place of time, so that a blocked event loop is not taken for a silent Redis. */
  ticks: number;
  /** Unset while it waits to be tried again. */
  sentAtTick: number | undefined;
}

const RETRY_MS = 50;
const LONGEST_TICK_MS = 250;
const LONGEST_SILENCE_MS = 2000;
const MOST_PATIENCE = 4;
/** The replies that no retry will change. */
const FORBIDDEN = /^(NOPERM|WRONGPASS|NOAUTH)\b|^ERR (ACL failure|.*The user executing the script can't)/;
const NEEDS_PERMISSION =
  "The run store's Redis user needs permission for scripts, the keys ~run-output-stream:* and the Pub/Sub channels &run-output-stream:*";

/** One connection of the store's own, so that it waits behind no other command. It is replaced if it breaks or goes silent. */
export class RedisLink {
  readonly #user: RedisClient;
  readonly #leaseMs: number;
  readonly #tickMs: number;
  readonly #hooks: LinkHooks;
  readonly #pending = new Set<Operation>();
  #current: Connection | undefined;
  #ticker: NodeJS.Timeout | undefined;
  /** Multiplies the silence that is allowed. It doubles with each silent connection, since a large line can take long. */
  #patience = 1;
  /** A socket holds the `AsyncLocalStorage` values of whoever opens it, so each is opened as the store's creator. */
  readonly #replaceConnection = AsyncResource.bind(() => this.#connect());

  constructor(user: RedisClient, leaseMs: number, hooks: LinkHooks) {
    this.#user = user;
    this.#leaseMs = leaseMs;
    this.#tickMs = Math.min(leaseMs / 10, LONGEST_TICK_MS);
    this.#hooks = hooks;
    this.#connect();
  }

  /** Sends until there is an answer. Rejects once Redis has been unusable for `leaseMs`. */
  use<T>(send: Send<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const operation: Operation = {
        send,
        resolve: resolve as Operation["resolve"],
        reject,
        tries: 0,
        lastError: undefined,
        ticks: 0,
        sentAtTick: undefined,
      };
      this.#pending.add(operation);
      this.#try(operation);
    });
  }

  /** Sends what only the current connection needs, and nobody waits for. */
  ifConnected(send: (client: OwnClient) => Promise<unknown>): void {
    if (!this.#current) return;
    const { client, ready } = this.#current;
    ready.then(() => send(client)).catch(() => {});
  }

  /** Drops the connection now, if nothing needs it. */
  release(): void {
    if (this.#pending.size > 0 || this.#hooks.isNeeded()) return;
    this.#disconnect();
    clearInterval(this.#ticker);
    this.#ticker = undefined;
  }

  #connect(): Connection {
    this.#disconnect();
    const isCurrent = () => this.#current?.client === client;
    const client: OwnClient = copyClient(this.#user, () => {
      if (isCurrent()) this.#hooks.onChange?.();
    });
    const ready = client.connect().then(() => this.#hooks.prepare(client));
    const connection = { client, ready, isReady: false };
    ready.then(
      () => {
        connection.isReady = true;
        // A connection that was still being made when it was dropped would otherwise stay open.
        if (!isCurrent()) void destroyClient(client);
      },
      () => {
        if (isCurrent()) this.#current = undefined;
        void destroyClient(client);
      },
    );
    this.#ticker ??= setInterval(() => this.#tick(), this.#tickMs).unref();
    this.#current = connection;
    return connection;
  }

  #disconnect(): void {
    if (this.#current) void destroyClient(this.#current.client);
    this.#current = undefined;
  }

  #usableConnection(): Connection {
    const current = this.#current;
    const hasBroken = current?.isReady && !current.client.isOpen;
    return current && !hasBroken ? current : this.#replaceConnection();
  }

  #try(operation: Operation, lacksScript = false): void {
    operation.tries++;
    operation.sentAtTick = operation.ticks;
    const { tries } = operation;
    const isLatestTry = () => tries === operation.tries && this.#pending.has(operation);

    const { client, ready, isReady } = this.#usableConnection();
    this.#ticker?.ref();
    const send = () => operation.send(client, lacksScript);
    const reply = isReady ? send() : ready.then(send);

    const onError = (thrown: unknown): void => {
      if (!isLatestTry()) return;
      operation.lastError = toError(thrown);
      const { message } = operation.lastError;
      if (!lacksScript && message.startsWith("NOSCRIPT")) this.#try(operation, true);
      else if (FORBIDDEN.test(message)) this.#giveUp(operation, NEEDS_PERMISSION);
      else {
        operation.sentAtTick = undefined;
        this.#hooks.onTrouble();
        setTimeout(() => {
          if (isLatestTry()) this.#try(operation);
        }, RETRY_MS);
      }
    };
    reply.then((answer) => this.#succeed(operation, answer), onError);
  }

  #succeed(operation: Operation, reply: unknown): void {
    this.#patience = 1;
    this.#pending.delete(operation);
    operation.resolve(reply);
  }

  #giveUp(operation: Operation, why: string): void {
    const cause = operation.lastError;
    const message = cause ? `${why}: ${cause.message || cause.name}` : `${why}.`;
    this.#pending.delete(operation);
    operation.reject(new Error(message, { cause }));
  }

  /** Ages the operations, gives up on those that are a lease old, and replaces a connection that has gone silent. */
  #tick(): void {
    const allowedSilenceMs = Math.min(this.#leaseMs / 4, LONGEST_SILENCE_MS) * this.#patience;
    let isSilent = false;
    for (const operation of this.#pending) {
      const { ticks, sentAtTick = ticks } = operation;
      if ((ticks - sentAtTick) * this.#tickMs >= allowedSilenceMs) isSilent = true;
      operation.ticks++;
      if (operation.ticks * this.#tickMs > this.#leaseMs) {
        this.#giveUp(operation, `The run store could not use Redis for ${this.#leaseMs} ms (leaseMs)`);
      }
    }
    if (isSilent) this.#leaveSilentConnection();
    if (this.#pending.size === 0) this.#ticker?.unref();
    this.release();
  }

  #leaveSilentConnection(): void {
    this.#patience = Math.min(2 * this.#patience, MOST_PATIENCE);
    this.#disconnect();
    this.#hooks.onTrouble();
    this.#hooks.onChange?.();
    for (const operation of this.#pending) this.#try(operation);
  }
}
