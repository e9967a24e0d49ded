// A run has three keys, and each script gets them in this order:
//   lines  a Stream. Entry 0-1 holds the owner's token. Every other holds lines, and has the id N-K: N is the
//          number of its last record, and K is 1 while the run goes on, 2 at its end, and 3 if it was lost.
//   lease  the owner's token and the number of stored records, for as long as the owner keeps renewing it.
//   stop   "1" once someone has asked for the run to be cancelled, and then the owner's token with its answer.
// The first argument is the token, which distinguishes a run from a later one with the same id.
import { createHash } from "node:crypto";
import type { Lines } from "../../lines/lines.js";

/** A Lua script, and the digest that Redis knows it by. */
export interface Script {
  source: string;
  sha: string;
}

/** The most bytes that a follower is sent at once, unless one line is longer. */
export const PAGE_BYTES = 65_536;
/** What RENEW gives in place of the number of stored records, for a run that Redis has lost or ended as lost. */
export const LOST = -1;
/** Likewise, for a run whose last lines are stored. */
export const ENDED = -2;

const PREFIX = "run-output-stream:";

/** Returns a run's keys. The braces put them into one cluster slot, and the encoding keeps the id inside them. */
export function keysOf(runId: string): string[] {
  // Redis ignores braces with nothing between them. No id is encoded as "%".
  const hashTag = encodeURIComponent(runId) || "%";
  return ["lines", "lease", "stop"].map((name) => `${PREFIX}{${hashTag}}:${name}`);
}

/** Returns the channel on which a run's followers hear of its lines, or its owner of a cancel. */
export function channelOf(token: string, topic: "lines" | "stop" | "probe"): string {
  return `${PREFIX}${token}:${topic}`;
}

const NAMES = "local lines, lease, stop, token = KEYS[1], KEYS[2], KEYS[3], ARGV[1]\n";

const HELPERS = `
-- Gives the token of the run that has the id.
local function owner()
  local first = redis.call('XRANGE', lines, '0-1', '0-1')[1]
  return first and first[2][2]
end
-- Gives the N and the K of an entry's id.
local function position(entry)
  local last, kind = string.match(entry[1], '(%d+)-(%d+)')
  return last, tonumber(kind)
end
local function latest()
  return position(redis.call('XREVRANGE', lines, '+', '-', 'COUNT', 1)[1])
end
local function renew(stored)
  redis.call('SET', lease, token .. ':' .. stored, 'PX', ARGV[2])
  return redis.call('PEXPIRE', lines, ARGV[2] + ARGV[3]) == 1 and tonumber(stored) or ${LOST}
end
-- Redis can lose its latest writes, the lease among them. It is taken again, unless the run has been declared lost.
local function retake()
  if owner() ~= token then return ${LOST} end
  local last, kind = latest()
  if kind > 1 then return kind == 2 and ${ENDED} or ${LOST} end
  return renew(last)
end
local function declareLost(line)
  -- After a write that needs no memory, Redis lets a script finish even at maxmemory.
  redis.call('DEL', lease)
  redis.call('XADD', lines, string.format('%d-3', latest() + 1), 'lines', line)
  redis.call('PUBLISH', '${PREFIX}' .. token .. ':lines', '')
end
`;

/** Fails unless the user may run scripts on our keys, and publish. */
export const PROBE = script(
  `redis.call('EXISTS', lines) return redis.call('PUBLISH', '${channelOf("", "probe")}', '')`,
);

/** Arguments: token, leaseMs, keepMs. Gives 1, or 0 if the id is in use. */
export const CREATE = script(`${HELPERS}
local found = owner()
if found and found ~= token then return 0 end
if not found then
  redis.call('XADD', lines, '0-1', 'owner', token)
  redis.call('DEL', stop)
end
return retake() == 0 and 1 or 0`);

/** Arguments: token. Frees the id. */
export const DISCARD = script(`${HELPERS}
if owner() ~= token then return 0 end
redis.call('DEL', lines, lease, stop)
return redis.call('PUBLISH', '${PREFIX}' .. token .. ':lines', '')`);

/**
 * Arguments: token, leaseMs, keepMs, and the owner's answer to a cancel, "" if it has none.
 * Gives the number of stored records, and 1 if a cancel awaits an answer.
 */
export const RENEW = script(`${HELPERS}
local holder, count = string.match(redis.call('GET', lease) or '', '(.*):(%d+)')
local stored = holder == token and renew(count) or retake()
if stored == ${LOST} then return {stored, 0} end
if ARGV[4] ~= '' then redis.call('SET', stop, token .. ':' .. ARGV[4], 'PX', ARGV[2] + ARGV[3]) end
return {stored, redis.call('GET', stop) == '1' and 1 or 0}`);

/**
 * Arguments: token, the number of records before these, the number with them, and the text. The run's last lines
 * also have keepMs and the owner's answer to a cancel. Gives 1, or 0 if the lease does not show that the lines
 * belong next. So it is safe to repeat, and it notices writes that Redis has lost.
 */
export const APPEND = script(`
local from, last, text, keep = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local held = redis.call('SET', lease, token .. ':' .. last, 'XX', 'KEEPTTL', 'GET')
if held ~= token .. ':' .. from then
  if held then redis.call('SET', lease, held, 'KEEPTTL') end
  return 0
end
local id = last .. (keep and '-2' or '-1')
if not redis.call('XADD', lines, 'NOMKSTREAM', id, 'lines', text) then return 0 end
redis.call('PUBLISH', '${PREFIX}' .. token .. ':lines', #text > ${PAGE_BYTES} and '' or id .. ' ' .. from .. '\\n' .. text)
if not keep then return 1 end
if ARGV[6] ~= '' then redis.call('SET', stop, token .. ':' .. ARGV[6], 'PX', redis.call('PTTL', lease) + keep + 1) end
redis.call('DEL', lease)
redis.call('PEXPIRE', lines, keep)
return 1`);

/** What a message from APPEND says. */
export interface News {
  /** The number of records before these lines. */
  before: number;
  lines: Lines;
  isEnd: boolean;
}

/** Reads a message from APPEND. Gives `undefined` for one without lines, as is sent for those that are too large. */
export function readMessage(message: string): News | undefined {
  const match = /^(\d+)-(\d) (\d+)\n/.exec(message);
  if (!match) return undefined;
  const [header, last, kind, from] = match;
  const before = Number(from);
  const lines = { text: message.slice(header.length), count: Number(last) - before };
  return { before, lines, isEnd: kind === "2" };
}

/** What FIND gives. It is empty for an unknown run. */
export type FindReply = [token?: string, state?: "live" | "unowned" | "ended", count?: string];

/** Arguments: the token of a run to end if it has no lease, and the line to end it on; both may be "". */
export const FIND = script(`${HELPERS}
local found = owner()
if not found then return {} end
if redis.call('EXISTS', lease) == 1 then return {found, 'live'} end
if found == token and select(2, latest()) == 1 then declareLost(ARGV[2]) end
local last, kind = latest()
return {found, kind > 1 and 'ended' or 'unowned', last}`);

/** What READ gives. `last` is the number of the last record in `text`. */
export type Page = [
  state: "gone" | "more" | "live" | "lost" | "ended",
  last?: string,
  text?: string,
  leaseLeftMs?: number,
];

/** Arguments: token, after, and the line with which to end a run that has no lease, or "" not to. */
export const READ = script(`${HELPERS}
if owner() ~= token then return {'gone'} end
local last, texts, size, count = ARGV[2], {}, 0, 1
local function page(state, left) return {state, last, table.concat(texts), left or 0} end
-- An entry can be large, so few are loaded at first, and a large one is a page of its own.
repeat
  local entries = redis.call('XRANGE', lines, last .. '-2', '+', 'COUNT', count)
  for _, entry in ipairs(entries) do
    local number, kind = position(entry)
    local text = entry[2][2]
    if kind == 3 then return page('lost') end
    if size > 0 and size + #text > ${PAGE_BYTES} then return page('more') end
    last, texts[#texts + 1], size = number, text, size + #text
    if kind == 2 then return page('ended') end
    if size >= ${PAGE_BYTES} then return page('more') end
  end
  count = math.min(2 * count, 64)
until #entries == 0
local left = redis.call('PTTL', lease)
if left >= 0 then return page('live', left) end
local kind = select(2, latest())
if kind == 2 then return page('ended') end
if kind == 1 and ARGV[3] == '' then return page('live', left) end
if kind == 1 then declareLost(ARGV[3]) end
return page('lost')`);

/** Arguments: token. Asks the owner to cancel. Gives its answer, "yes" or "no", or else "waiting" or "unowned". */
export const CANCEL = script(`${HELPERS}
local state = redis.call('GET', stop)
local holder, answer = string.match(state or '', '(.*):(%a+)')
if holder == token then return answer end
if owner() ~= token then return 'no' end
local isHeld = redis.call('EXISTS', lease) == 1
if not isHeld and select(2, latest()) > 1 then return 'no' end
if not state then
  redis.pcall('SET', stop, '1', 'PX', math.max(redis.call('PTTL', lines), 1))
  if redis.call('EXISTS', stop) == 1 then redis.call('PUBLISH', '${PREFIX}' .. token .. ':stop', 'stop') end
end
return isHeld and 'waiting' or 'unowned'`);

function script(body: string): Script {
  const source = NAMES + body;
  return { source, sha: createHash("sha1").update(source).digest("hex") };
}
