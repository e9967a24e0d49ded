// What the store knows of node-redis.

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

/** What a client of one server has, and a cluster or a sentinel lacks. */
interface SingleClient extends RedisClient {
  options: { database?: number; socket?: object };
  sendCommand(args: string[]): Promise<unknown>;
}

/** A cluster and a sentinel reconnect to their nodes by themselves, and each has its own events for that. */
const CHANGE_EVENTS = ["error", "node-error", "client-error", "topology-change"];

/** @throws TypeError unless the store can make its own connections from `client`. */
export function checkClient(client: RedisClient): void {
  if (typeof client?.evalSha !== "function" || !client.isOpen) {
    throw new TypeError(
      "createRedisRunStore takes a connected node-redis client: await createClient().connect().",
    );
  }
  if (typeof client.duplicate !== "function") {
    throw new TypeError(
      "createRedisRunStore opens connections of its own with client.duplicate(), which this client lacks. In place of a pool, pass createClient(). For Sentinel, upgrade node-redis.",
    );
  }
}

/**
 * Returns a client with the user's settings, not yet connected.
 * @param onChange is called when its connection breaks or moves to another server.
 */
export function copyClient(user: RedisClient, onChange: () => void): OwnClient {
  const socket = (user as Partial<SingleClient>).options?.socket;
  const client = user.duplicate({
    // The link retries and times out by itself. New command options also undo a type mapping, so replies are text.
    socket: { ...socket, reconnectStrategy: false, socketTimeout: undefined },
    commandOptions: { timeout: undefined },
  } as never) as OwnClient;
  for (const event of CHANGE_EVENTS) client.on(event, onChange);
  // An operation, a run or a follower has a timer that keeps the process alive; an idle store should not.
  client.unref?.();
  return client;
}

/** Closes a client, whatever state it is in. */
export async function destroyClient(client: OwnClient): Promise<void> {
  try {
    await client.destroy();
  } catch {
    // It was closed already.
  }
}

/**
 * Resolves with the database that the user has chosen with `select`, if that is not the one in the client's options.
 * A copy of the client has only the options, and only Redis knows the rest.
 */
export async function selectedDatabase(user: RedisClient): Promise<number | undefined> {
  if (!isSingle(user) || !user.isOpen) return undefined;
  try {
    const info = await user.sendCommand(["CLIENT", "INFO"]);
    const selected = Number(/ db=(\d+)/.exec(String(info))?.[1] ?? 0);
    return selected === (user.options.database ?? 0) ? undefined : selected;
  } catch (error) {
    // Where the command is forbidden or unknown, the options are all that there is to go by.
    if (/^(NOPERM|ERR)\b/.test((error as Error).message)) return undefined;
    throw error;
  }
}

function isSingle(client: RedisClient): client is SingleClient {
  return "select" in client && "options" in client;
}
