import { createHash } from "node:crypto";
import type { RedisClient } from "../../store/redis/client.js";
import { HEADLESS } from "./damage.js";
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
local fields = redis.call('HLEN', key)
local incarnation, length = head[1] or '${HEADLESS}', tonumber(head[2]) or 0
local isWhole = fields == (tonumber(head[4]) or 0)

local function damaged()
  return redis.error_reply('ERR Part of the chat is missing from the hash ' .. key .. '.')
end

-- Redis's own error for a command that a script may not run does not name the command.
local time = redis.pcall('TIME')
if time.err then return redis.error_reply('NOPERM The Redis user of the chats needs the command TIME (+time).') end
local now = time[1] * 1000 + math.floor(time[2] / 1000)

if method == 'read' then
  if fields == 0 then return false end
  local from, to, tags = tonumber(ARGV[2]), tonumber(ARGV[3]), cjson.decode(ARGV[4])
  -- A damaged chat still gives its version, so that it can be deleted.
  if not isWhole and (to > 0 or #tags > 0) then return damaged() end
  local entries, numbers = {}, {}
  for position = from, math.min(to, length) - 1 do
    entries[#entries + 1] = redis.call('HGET', key, position)
  end
  for index, tag in ipairs(tags) do numbers[index] = redis.call('HGET', key, 'tag:' .. tag) end
  return {incarnation, length, now - (tonumber(head[3]) or now), entries, numbers}
end

local isAtVersion = length == tonumber(ARGV[3]) and (fields == 0 or incarnation == ARGV[2])
-- UNLINK needs no memory, so it works in a Redis that is full.
if method == 'delete' then return isAtVersion and redis.call('UNLINK', key) or 0 end

if not isWhole then return damaged() end
if not isAtVersion then return 0 end
local tags, count = cjson.decode(ARGV[4]), #ARGV - 4
for index = 1, count do redis.call('HSET', key, length + index - 1, ARGV[4 + index]) end
for _, tag in ipairs(tags) do redis.call('HSET', key, 'tag:' .. tag[1], tag[2]) end
redis.call('HSET', key, 'incarnation', ARGV[2], 'length', length + count, 'appendedAt', now, 'fields', 0)
redis.call('HSET', key, 'fields', redis.call('HLEN', key))
return 1`;
const SHA = createHash("sha1").update(SCRIPT).digest("hex");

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
  if (typeof client?.withTypeMapping !== "function") {
    throw new TypeError("client must be what createClient or createCluster of node-redis returned.");
  }
  // Early releases of node-redis 5 decode a reply chunk by chunk, which breaks a character that spans two.
  const redis = client.withTypeMapping({ [BLOB_STRING]: Buffer } as never) as RedisClient;

  async function run(key: string, args: (string | number)[]): Promise<unknown> {
    const call = { keys: [`run-output-stream:journal:${key}`], arguments: args.map(String) };
    try {
      return await redis.evalSha(SHA, call);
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
    async append(key, { incarnation, length }, entries, tags) {
      const reply = await run(key, ["append", incarnation, length, JSON.stringify(tags), ...entries]);
      return reply === 1;
    },
    async delete(key, { incarnation, length }) {
      const reply = await run(key, ["delete", incarnation, length]);
      return reply === 1;
    },
  };
}
