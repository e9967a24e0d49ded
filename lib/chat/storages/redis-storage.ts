import { createHash } from "node:crypto";
import type { RedisClient } from "../../store/redis/link.js";
import type { ChatStorage } from "./storage.js";

/** What {@link redisStorage} uses of a node-redis client or cluster. */
export interface RedisChatClient {
  withTypeMapping(mapping: never): unknown;
}

// A chat is one hash, so Redis cannot evict or move a part of it. Its fields are each entry's position, "tag:" and
// each tag, and the four in `head`. `fields` counts them all, which shows at once if one has been removed.
// The three methods share a script, so the read that precedes an append has loaded it, and a large entry is sent once.
const SCRIPT = `
local key, method = KEYS[1], ARGV[1]
local head = redis.call('HMGET', key, 'incarnation', 'length', 'appendedAt', 'fields')
local incarnation, length = head[1], tonumber(head[2] or 0)
if redis.call('HLEN', key) ~= tonumber(head[4] or 0) then
  return redis.error_reply('ERR Part of the chat is missing from the hash ' .. key .. '.')
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

if method == 'read' then
  if not incarnation then return false end
  local entries, numbers = {}, {}
  for position = tonumber(ARGV[2]), math.min(ARGV[3], length) - 1 do
    entries[#entries + 1] = redis.call('HGET', key, position)
  end
  for index, tag in ipairs(cjson.decode(ARGV[4])) do numbers[index] = redis.call('HGET', key, 'tag:' .. tag) end
  return {incarnation, length, now - head[3], entries, numbers}
end

if length ~= tonumber(ARGV[3]) or (incarnation and incarnation ~= ARGV[2]) then return 0 end
if method == 'delete' then return redis.call('UNLINK', key) end
for index = 5, #ARGV do redis.call('HSET', key, length + index - 5, ARGV[index]) end
for _, tag in ipairs(cjson.decode(ARGV[4])) do redis.call('HSET', key, 'tag:' .. tag[1], tag[2]) end
redis.call('HSET', key, 'incarnation', ARGV[2], 'length', length + #ARGV - 4, 'appendedAt', now, 'fields', 0)
redis.call('HSET', key, 'fields', redis.call('HLEN', key))
return 1`;

/** The byte that begins a string in a reply. node-redis names a type of reply by it. */
const BLOB_STRING = 36;

type Page = [
  incarnation: Buffer,
  length: number,
  ageMs: number,
  entries: Buffer[],
  numbers: (Buffer | null)[],
];

/**
 * Returns a storage that keeps each chat in one hash, through a node-redis client or cluster. It opens no
 * connection of its own, and its keys never expire.
 */
export function redisStorage(client: RedisChatClient): ChatStorage {
  if (typeof client?.withTypeMapping !== "function")
    throw new TypeError("client must be what createClient or createCluster of node-redis returned.");
  // Early releases of node-redis 5 decode a reply chunk by chunk, which breaks a character that spans two.
  const redis = client.withTypeMapping({ [BLOB_STRING]: Buffer } as never) as RedisClient;
  const sha = createHash("sha1").update(SCRIPT).digest("hex");

  async function run(key: string, args: (string | number)[]): Promise<unknown> {
    const call = { keys: [`run-output-stream:journal:${key}`], arguments: args.map(String) };
    try {
      return await redis.evalSha(sha, call);
    } catch (error) {
      if (!(error as Error).message.startsWith("NOSCRIPT")) throw error;
      return redis.eval(SCRIPT, call);
    }
  }

  return {
    async read(key, from, to, tags) {
      const page = (await run(key, ["read", from, to, JSON.stringify(tags)])) as Page | null;
      if (!page) return undefined;
      const [incarnation, length, ageMs, entries, numbers] = page;
      return {
        incarnation: String(incarnation),
        length,
        ageMs,
        entries: entries.map(String),
        tags: numbers.map((number) => (number === null ? undefined : Number(number))),
      };
    },
    append: async (key, { incarnation, length }, entries, tags) =>
      (await run(key, ["append", incarnation, length, JSON.stringify(tags), ...entries])) === 1,
    delete: async (key, { incarnation, length }) => (await run(key, ["delete", incarnation, length])) === 1,
  };
}
