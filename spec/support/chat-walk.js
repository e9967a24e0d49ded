// A walk: users act at random on two instances, while faults strike those at random. The seed fixes each one's
// choices, though not how they interleave.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { startInstances } from "./chat-instances.js";
import { databases } from "./databases.js";
import { textOf, until } from "./observe.js";
import { defer } from "./resources.js";

const [USERS, LEASE_MS] = [6, 1000];
/** A call that takes this long counts as waiting for ever. No fault lasts more than 3 leases. */
const FOR_EVER_MS = 60_000;
const ACTIONS = ["say", "say", "say", "pay", "pay", "pay", "race", "retry", "stop", "regenerate", "follow"];

function randomOf(...seed) {
  let count = 0;
  const next = () => createHash("sha256").update(`${seed},${count++}`).digest().readUInt32BE() / 2 ** 32;
  return { next, pick: (list) => list[Math.floor(next() * list.length)] };
}

/** Walks for at least `seconds`, and until each kind of fault has struck. Resolves with counts of what happened. */
export async function walk(name, { seed, seconds, sharesStore }) {
  const server = await databases[name].start({ config: "appendonly yes\nappendfsync always\n" });
  defer(server.stop);
  const { client, rows, close } = await databases[name].connect(
    server.address,
    server.path ? {} : { timeout: 0 },
  );
  defer(close);
  client.exec?.("PRAGMA journal_mode = WAL");
  const started = await startInstances(name, server, { leaseMs: LEASE_MS, sharesStore });
  const counts = { "longest call in ms": 0 };
  const count = (what) => Object.assign(counts, { [what]: (counts[what] ?? 0) + 1 });
  const world = { ...started, counts, count, pending: new Set(), problems: [], isOver: false };
  const users = Array.from({ length: USERS }, (_, index) =>
    userOf(`u${index}`, randomOf(seed, index), world),
  );

  function expectNoProblem() {
    const [first] = [...started.crashes, ...world.problems];
    if (first !== undefined) expect.fail(first);
  }

  const answers = () => counts["send: stop"] ?? 0;
  const endsAt = performance.now() + seconds * 1000;
  const isGoing = () => world.problems.length === 0 && performance.now() < endsAt;
  const walking = users.map(async (user) => {
    while (!world.isOver) await user.step();
  });
  const striking = started.instances.map(async (instance, index) => {
    const random = randomOf(seed, "faults", index);
    const faults = Object.entries(faultsOf(instance, index === 0 && server, client));
    do {
      for (const left = [...faults]; left.length > 0; ) {
        const [[kind, strike]] = left.splice(random.next() * left.length, 1);
        // The calm between faults is counted in answers, so that a slow machine does not spend the walk in faults.
        const goal = answers() + 2 + 20 * random.next();
        for (const limit = performance.now() + FOR_EVER_MS; answers() < goal; await sleep(20))
          if (performance.now() > limit) return world.problems.push("The chats have stopped answering.");
        await strike(() => sleep(LEASE_MS * 3 * random.next()));
        count(`fault: ${kind}`);
      }
    } while (isGoing());
  });
  await Promise.race([Promise.all(striking), ...walking]).finally(() =>
    Object.assign(world, { isOver: true }),
  );
  await Promise.all(walking);
  await Promise.all(world.pending);
  expectNoProblem();

  await Promise.all(users.map((user) => user.finish()));
  expectNoProblem();
  expect(await rows(), "what is left after every chat is deleted").to.deep.equal([]);
  return { ...counts, payments: started.payments().length };
}

/** Each fault lasts until `wait()` resolves. Only one instance is given the `server`, whose faults strike both. */
function faultsOf({ signal, launch, proxy }, server, client) {
  const during = (begin, end) => async (wait) => {
    await begin();
    await wait();
    await end();
  };
  const faults = {
    kill: () => signal("SIGKILL") && launch(),
    freeze: during(
      () => signal("SIGSTOP"),
      () => signal("SIGCONT"),
    ),
  };
  for (const mode of proxy ? ["cut", "held", "deaf"] : [])
    faults[`connection ${mode}`] = during(
      () => proxy.set(mode),
      () => proxy.set("open"),
    );
  if (server.crash) faults["database crash"] = server.crash;
  else if (server) {
    // A file has no connection to cut. Another writer that keeps the lock has that effect.
    const lock = async () => client.exec("BEGIN EXCLUSIVE");
    faults["database locked"] = during(
      () =>
        until(() =>
          lock()
            .catch(() => false)
            .then((got) => got !== false),
        ),
      () => client.exec("COMMIT"),
    );
  }
  return faults;
}

/** A user with one chat, who waits only so long for a reply, and remembers all that was acknowledged. */
function userOf(chatId, random, { instances, payments, counts, count, pending, problems }) {
  /** By turn id: `{ since, at, by, answer }`. It was in the chat at some moment between `since` and `at`. */
  const acknowledged = new Map();
  /** Deletes and regenerates: `{ since, endedAt, spares }`. One that is late may remove turns that came after it. */
  const removals = [];
  const [messages, approved, log] = [[], new Map(), []];
  const now = () => performance.now();
  const fail = (what) => problems.push(`${chatId}: ${what}\n${log.slice(-25).join("\n")}`);
  const patiently = (promise) => Promise.race([promise, sleep(1.5 * LEASE_MS)]);

  function call(method, body, instance = random.pick(instances)) {
    const [since, limit] = [now(), new AbortController()];
    const late = sleep(FOR_EVER_MS, { error: { code: "for ever" } }, limit);
    const called = Promise.race([instance.call(method, chatId, body), late]).then((reply) => {
      const { error, records, turnId = "" } = reply;
      const outcome = error ? (error.code ?? error.message) : (records?.at(-1)?.finishReason ?? "ok");
      const times = `${Math.round(since)} to ${Math.round(now())}`;
      log.push(
        `${times} on ${instances.indexOf(instance)}: ${method} ${JSON.stringify(body)}: ${outcome} ${turnId}`,
      );
      count(`${method}: ${outcome}`);
      counts["longest call in ms"] = Math.max(counts["longest call in ms"], Math.round(now() - since));
      if (outcome === "for ever" || error?.name === "TypeError") fail(`${method}: ${error.stack ?? outcome}`);
      limit.abort();
      pending.delete(called);
      return reply;
    });
    pending.add(called);
    return called;
  }

  async function send(request, since, { instance, by } = {}) {
    const { turnId, records } = await call("send", request, instance);
    if (!turnId) return;
    if (!acknowledged.has(turnId)) acknowledged.set(turnId, { since, at: now(), by });
    if (records.at(-1)?.finishReason !== "stop") return;
    Object.assign(acknowledged.get(turnId), { answer: textOf(records), answeredAt: now() });
    return turnId;
  }

  function newMessage(verb) {
    const id = `${chatId}-${messages.length}`;
    messages.push({ message: { id, content: `${verb} ${id}` }, since: now() });
    return messages.at(-1);
  }
  const post = ({ message, since }, instance) => send({ message }, since, { instance });
  const onBoth = (job) => Promise.all(instances.map(job));
  const soon = () => sleep(250 * random.next());

  async function remove(spares, job) {
    const removal = { since: now(), endedAt: Infinity, spares };
    removals.push(removal);
    await job(removal);
    removal.endedAt = now();
  }

  /** Reads the chat, and checks it against all that was acknowledged before. */
  async function look(instance) {
    const since = now();
    const { value: turns } = await call("turns", {}, instance);
    if (!turns) return undefined;
    if (new Set(turns.map(({ message }) => message.id)).size < turns.length) fail("a message is shown twice");
    for (const [id, known] of acknowledged) {
      const { view } = turns.find((turn) => turn.id === id) ?? {};
      const mayRemove = (each) =>
        each !== known.by && each.endedAt > known.since && !each.spares.includes(id);
      const isDeleted = (each) => each.isDone && each.since > known.at && each.endedAt < since;
      if (!view && known.at < since && !removals.some(mayRemove)) fail(`the turn ${id} is lost`);
      if (view && removals.some(isDeleted)) fail(`the turn ${id} is back after a delete`);
      const shown = view?.parts.map((part) => part.text ?? "").join("");
      if (view && known.answeredAt < since && !(view.status === "completed" && shown.endsWith(known.answer)))
        fail(`the answer "${known.answer}" of ${id} is now ${JSON.stringify(view)}`);
    }
    return { turns, since };
  }

  const actions = {
    say: () => post(newMessage("say")),
    pay() {
      const sent = newMessage("pay");
      return onBoth((instance) => post(sent, instance));
    },
    race: () => onBoth((instance) => post(newMessage("say"), instance)),
    retry: () => post(messages.at(-1) ?? newMessage("say")),
    stop: () => Promise.all([actions.say(), soon().then(() => call("cancel", {}))]),
    follow: () => Promise.all([actions.say(), soon().then(() => call("follow", {}))]),
    regenerate({ turns }) {
      const spares = turns.slice(0, random.pick([-1, -1, -2])).map(({ id }) => id);
      const { message } = turns[spares.length] ?? {};
      const request = { message, requestId: `${chatId}-${removals.length}` };
      return (
        message && remove(spares, (by) => onBoth((instance) => send(request, by.since, { instance, by })))
      );
    },
    delete: () =>
      remove([], async (removal) => {
        const [, { error }] = await Promise.all([actions.say(), soon().then(() => call("delete", {}))]);
        Object.assign(removal, { isDelete: true, isDone: !error });
      }),
    /** A double click, or in another tab a rejection, and sometimes a Stop. */
    approve({ since }, { approvalId, callId }) {
      if (!approved.has(callId)) approved.set(callId, { since, at: now() });
      const answers = random.pick([
        [true, true],
        [true, true],
        [true, false],
      ]);
      const decide = (instance, index) =>
        send({ decisions: [{ approvalId, approved: answers[index] }] }, since, { instance });
      return Promise.all([onBoth(decide), random.next() < 0.2 && soon().then(() => call("cancel", {}))]);
    },
  };

  function checkPayments() {
    const own = payments().filter(([, content]) => content.includes(`${chatId}-`));
    const ids = own.map(([callId]) => callId);
    if (new Set(ids).size < ids.length) fail(`a call has run twice: ${ids}`);
    if (!ids.every((id) => approved.has(id))) return fail(`a call has run without approval: ${ids}`);
    // A regenerate takes over a call that has run. Only a deleted chat forgets that it has paid.
    for (const { message } of messages) {
      const times = own
        .filter(([, content]) => content === message.content)
        .map(([callId]) => approved.get(callId));
      const isBetween = ({ isDelete, since, endedAt }) =>
        isDelete && endedAt > times[0].since && since < times[1].at;
      if (times.length > 1 && !removals.some(isBetween)) fail(`"${message.content}" was paid twice`);
    }
  }

  return {
    async step() {
      const seen = await patiently(look());
      if (!seen) return sleep(100);
      const asked = seen.turns.at(-1)?.view.parts.find(({ state }) => state === "awaiting_approval");
      const chance = random.next();
      const action = asked && chance < 0.9 ? "approve" : chance > 0.97 ? "delete" : random.pick(ACTIONS);
      const acting = Promise.resolve(actions[action](seen, asked)).finally(() => pending.delete(acting));
      pending.add(acting);
      await patiently(acting).then(soon);
    },
    /** With the faults over, the chat answers again, both instances have all of it, and so does the model. */
    async finish() {
      await until(() => actions.say().then((turnId) => turnId ?? sleep(100)));
      for (const instance of instances) await until(() => look(instance));
      const [{ turns }, { value: history }] = [await look(), await call("history", {})];
      for (const { id, message } of turns) {
        const texts = [message.content, acknowledged.get(id)?.answer?.replace("Pay?", "") ?? ""];
        if (!texts.every((text) => JSON.stringify(history).includes(text)))
          fail(`the history lacks ${texts}`);
      }
      checkPayments();
      await call("delete", {});
    },
  };
}
