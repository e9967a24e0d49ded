// A run has three keys, and each script gets them in this order:
//   lines  a Stream. Entry 0-1 holds the owner's token. Every other holds lines, and has the id N-K: N is the
//          number of its last record, and K is 1 while the run goes on, 2 at its end, and 3 if it was lost.
//   lease  the owner's token, for as long as the owner keeps renewing it.
//   stop   set once someone has asked for the run to be cancelled.
// The first argument is the token, which tells a run from a later one with the same id.
import { createHash } from "node:crypto";

/** A Lua script, and the digest that Redis knows it by. */
export interface Script {
  source: string;
  sha: string;
}

/** The most bytes that a follower is sent at once, unless one line is longer. */
export const PAGE_BYTES = 65_536;

const PREFIX = "run-output-stream:";

/** Returns a run's keys. The braces put them into one cluster slot, and the encoding keeps the id inside them. */
export function keysOf(runId: string): string[] {
  return ["lines", "lease", "stop"].map((name) => `${PREFIX}{${encodeURIComponent(runId)}}:${name}`);
}

/** Returns the channel on which a run's followers hear of its lines, or its owner of a cancel. */
export function channelOf(token: string, topic: "lines" | "stop"): string {
  return `${PREFIX}${token}:${topic}`;
}

const HELPERS = `
local lines, lease, stop, token = KEYS[1], KEYS[2], KEYS[3], ARGV[1]
local function owner()
  local first = redis.call('XRANGE', lines, '0-1', '0-1')[1]
  return first and first[2][2]
end
local function position(entry)
  local last, kind = string.match(entry[1], '(%d+)-(%d+)')
  return tonumber(last), tonumber(kind)
end
local function latest()
  return position(redis.call('XREVRANGE', lines, '+', '-', 'COUNT', 1)[1])
end
local function renew()
  redis.call('SET', lease, token, 'PX', ARGV[2])
  redis.call('PEXPIRE', lines, ARGV[2] + ARGV[3])
end
-- A lease that ran out during an outage is taken again, unless a follower has already ended the run.
local function holds()
  if redis.call('GET', lease) == token then return true end
  if owner() ~= token or select(2, latest()) > 1 then return false end
  renew()
  return true
end
`;

/** Arguments: token, leaseMs, keepMs. Gives 1, or 0 if the id is in use. */
export const CREATE = script(`
local found = owner()
if found then return found == token and 1 or 0 end
redis.call('XADD', lines, '0-1', 'owner', token)
redis.call('DEL', stop)
renew()
return 1`);

/** Arguments: token, leaseMs, keepMs. Gives 1 if the run is to be cancelled, 0 if not, and -1 if it is lost. */
export const RENEW = script(`
if not holds() or redis.call('EXISTS', lines) == 0 then return -1 end
renew()
return redis.call('PEXPIRE', stop, ARGV[2] + ARGV[3])`);

/** Arguments: token, leaseMs, keepMs, entry id, count, text. Gives 1, or -1 if the run is lost. Safe to repeat. */
export const APPEND = script(`
local id, text = ARGV[4], ARGV[6]
if not holds() then
  return owner() == token and redis.call('XRANGE', lines, id, id)[1] and 1 or -1
end
local added = redis.pcall('XADD', lines, 'NOMKSTREAM', id, 'lines', text)
if not added then return -1 end
if type(added) == 'table' and added.err then
  return redis.call('XRANGE', lines, id, id)[1] and 1 or added
end
if string.sub(id, -1) == '2' then
  redis.call('DEL', lease, stop)
  redis.call('PEXPIRE', lines, ARGV[3])
end
local news = #text > ${PAGE_BYTES} and '' or id .. ' ' .. ARGV[5] .. '\\n' .. text
redis.call('PUBLISH', '${PREFIX}' .. token .. ':lines', news)
return 1`);

/** Gives the token and, for a run that has ended, its number of records. Gives nothing for an unknown run. */
export const FIND = script(`
local found = owner()
if not found then return {} end
local last, kind = latest()
return {found, kind > 1 and last or nil}`);

/**
 * Arguments: token, after, and the line with which to end a run whose lease has run out, or "" not to.
 * Gives "gone", "more", "live" or "ended"; the number of the last record read; their text; the lease's time left.
 */
export const READ = script(`
if owner() ~= token then return {'gone'} end
local last, kind, texts, size, count = tonumber(ARGV[2]), 1, {}, 0, 1
local function page(state, left) return {state, last, table.concat(texts), left or 0} end
-- An entry can be large, so few are loaded at first.
repeat
  local entries = redis.call('XRANGE', lines, last .. '-2', '+', 'COUNT', count)
  for _, entry in ipairs(entries) do
    last, kind = position(entry)
    texts[#texts + 1], size = entry[2][2], size + #entry[2][2]
    if kind > 1 then return page('ended') end
    if size >= ${PAGE_BYTES} then return page('more') end
  end
  count = math.min(2 * count, 64)
until #entries == 0
local left = redis.call('PTTL', lease)
if left >= 0 then return page('live', left) end
local total, ending = latest()
if ending > 1 then return page('ended') end
if ARGV[3] == '' then return page('live', left) end
redis.call('XADD', lines, (total + 1) .. '-3', 'lines', ARGV[3])
redis.call('PUBLISH', '${PREFIX}' .. token .. ':lines', '')
return page('more')`);

/** Gives 1 if the run was still going. */
export const CANCEL = script(`
local holder = redis.call('GET', lease)
if not holder then return 0 end
redis.call('SET', stop, 1, 'PX', math.max(redis.call('PTTL', lines), 1))
redis.call('PUBLISH', '${PREFIX}' .. holder .. ':stop', 'stop')
return 1`);

function script(body: string): Script {
  const source = HELPERS + body;
  return { source, sha: createHash("sha1").update(source).digest("hex") };
}
