import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { rejection } from "../support/observe.js";

const END = 2 ** 31 - 1;
const at = (length, incarnation = "0b5e1c1e-7d0c-4a55-9d0f-3f4f6a1b2c3d") => ({ incarnation, length });
const numbers = (count, from = 0) => Array.from({ length: count }, (_, index) => `${from + index}`);

/** A page without its age, which is never the same twice. */
async function pageOf(storage, key = "k", from = 0, to = END, tags = []) {
  const { ageMs, ...page } = (await storage.read(key, from, to, tags)) ?? {};
  return ageMs === undefined ? undefined : page;
}

/**
 * What every `ChatStorage` must do. Each `connect()` resolves with `{ storage, rows }` on one database, which is
 * empty when a test begins. `rows()` gives all that the database holds.
 */
export function behavesLikeAStorage(connect) {
  let [storage, rows] = [];
  beforeEach(async () => ({ storage, rows } = await connect()));
  const several = (count) => Promise.all(numbers(count).map(async () => (await connect()).storage));

  it("has no journal under a new key, and writes none for a later version or a delete", async () => {
    expect([
      await storage.read("k", 0, END, ["t"]),
      await storage.append("k", at(1), ["1"], [["t", 1]]),
      await storage.delete("k", at(0)),
      await storage.delete("k", at(1)),
      await rows(),
    ]).to.deep.equal([undefined, false, false, false, []]);
  });

  it("gives any range of the entries in order, with the head", async () => {
    expect(await storage.append("k", at(0), numbers(9), [])).to.equal(true);
    expect(await storage.append("k", at(9), numbers(3, 9), [])).to.equal(true);
    for (const from of [0, 1, 11, 12, 13, END]) {
      for (const to of [0, 1, 11, 12, 13, END]) {
        const entries = numbers(12).slice(from, to);
        expect(await pageOf(storage, "k", from, to)).to.deep.equal({ ...at(12), entries, tags: [] });
      }
    }
  });

  it("gives tags in the order asked for, each with the number that was set last", async () => {
    await storage.append("k", at(0), ["0"], Object.entries({ a: 0, b: 1, c: 2, 0: 2 ** 31 - 1 }));
    const twice = [7, 5].map((number) => ["b", number]);
    await storage.append("k", at(1), ["1"], twice);
    const asked = ["x", "c", "length", "b", "a", "b", "0", "A", "constructor"];
    expect(await pageOf(storage, "k", 0, 0, asked)).to.deep.equal({
      ...at(2),
      entries: [],
      tags: [undefined, 2, undefined, 5, 0, 5, 2 ** 31 - 1, undefined, undefined],
    });
  });

  it("changes nothing for a version of another length or incarnation", async () => {
    await storage.append("k", at(0), ["0", "1"], [["t", 1]]);
    const before = await rows();
    for (const version of [at(0), at(1), at(3), at(0, randomUUID()), at(2, randomUUID())]) {
      expect(await storage.append("k", version, ["2"], Object.entries({ t: 2, u: 2 }))).to.equal(false);
      expect(await storage.delete("k", version)).to.equal(false);
    }
    expect(await rows()).to.deep.equal(before);
  });

  it("deletes all of a journal, and refuses its old writer once the chat has begun again", async () => {
    await storage.append("k", at(0), ["0", "1"], [["t", 1]]);
    expect([await storage.delete("k", at(2)), await rows()]).to.deep.equal([true, []]);
    expect(await storage.append("k", at(2), ["2"], [])).to.equal(false);
    const next = randomUUID();
    await storage.append("k", at(0, next), ["5", "6"], []);
    expect(await storage.append("k", at(2), ["2"], [])).to.equal(false);
    const page = { ...at(2, next), entries: ["5", "6"], tags: [undefined] };
    expect(await pageOf(storage, "k", 0, END, ["t"])).to.deep.equal(page);
  });

  it("keeps journals apart, and takes any key, tag and entry as it is", async () => {
    const names = [
      "k",
      "K",
      "k ",
      "1",
      "01",
      "%",
      "{k}",
      "NULL",
      "__proto__",
      `'; --"\\,$1?`,
      "x".repeat(64),
    ];
    const entryOf = (name) => ` ${JSON.stringify([name, "é😀\u2028\ufeff\0\x1e\ud800"], null, "\t")}\r\n`;
    for (const [index, name] of names.entries())
      await storage.append(name, at(0), [entryOf(name)], [[name, index]]);
    await storage.append("other", at(0), ["0"], []);
    await storage.append("other", at(1), ["1"], []);
    await storage.append("gone", at(0), ["0"], []);
    await storage.delete("gone", at(1));
    for (const [index, name] of names.entries()) {
      const tags = names.map((each) => (each === name ? index : undefined));
      const page = { ...at(1), entries: [entryOf(name)], tags };
      expect(await pageOf(storage, name, 0, END, names)).to.deep.equal(page);
    }
  });

  it("counts the age in milliseconds from the last append that it took", async () => {
    for (const length of [0, 1]) {
      const before = Date.now();
      await storage.append("k", at(length), ["0"], []);
      await sleep(150);
      await storage.append("k", at(length), ["0"], []);
      const { ageMs } = await storage.read("k", 0, 0, []);
      expect(ageMs).to.be.within(140, Date.now() - before + 10);
    }
  });

  it("takes an entry of 25 MB", async () => {
    const entry = JSON.stringify('é"abcdef'.repeat(2_500_000));
    await storage.append("k", at(0), ["0", entry, "2"], []);
    const { entries } = await pageOf(storage);
    expect(entries.map((each) => each === entry || each.slice(0, 9))).to.deep.equal(["0", true, "2"]);
  });

  it("takes 10,000 entries and 30,000 tags in one append", async () => {
    const [entries, names] = [numbers(10_000), numbers(30_000)];
    const tags = names.map((name, index) => [name, index]);
    await storage.append("k", at(0), entries, tags);
    const page = { ...at(10_000), entries, tags: names.map(Number) };
    expect(await pageOf(storage, "k", 0, END, names)).to.deep.equal(page);
    expect([await storage.delete("k", at(10_000)), await rows()]).to.deep.equal([true, []]);
  });

  it("lets exactly one of several instances write each version, from their first use on", async () => {
    const [all, winners] = [await several(6), []];
    for (let length = 0; length < 20; length++) {
      const wrote = await Promise.all(
        all.map((each, index) => each.append("k", at(length), [`${index}`], [["last", index]])),
      );
      expect(wrote.filter(Boolean)).to.have.length(1);
      winners.push(wrote.indexOf(true));
    }
    const page = { ...at(20), entries: winners.map(String), tags: winners.slice(-1) };
    expect(await pageOf(storage, "k", 0, END, ["last"])).to.deep.equal(page);
  });

  it("leaves no content behind when a delete races an append", async () => {
    const [writer] = await several(1);
    for (let round = 0; round < 40; round++) {
      await storage.append("k", at(0), ["0"], [["t", 0]]);
      // A delete may also be for the version that the append is making.
      const racers = [
        () => writer.append("k", at(1), numbers(50), [["u", 1]]),
        () => storage.delete("k", at(round % 4 < 2 ? 1 : 51)),
      ];
      const [, isDeleted] = await Promise.all(
        round % 2
          ? racers.map((run) => run())
          : racers
              .toReversed()
              .map((run) => run())
              .reverse(),
      );
      if (!isDeleted) expect(await storage.delete("k", at(51))).to.equal(true);
      expect(await rows()).to.deep.equal([]);
    }
  });

  it("reads the head, the entries and the tags of one moment", async () => {
    const [writer] = await several(1);
    await writer.append("k", at(0), ["0"], [["length", 1]]);
    const write = async () => {
      for (let length = 1; length < 100; length++)
        await writer.append("k", at(length), [`${length}`], [["length", length + 1]]);
    };
    const read = async () => {
      for (let round = 0; round < 100; round++) {
        const { length, entries, tags } = await pageOf(storage, "k", 0, END, ["length"]);
        expect([entries, tags]).to.deep.equal([numbers(length), [length]]);
      }
    };
    await Promise.all([write(), read()]);
  });
}

/**
 * What a storage must do for a journal that has lost a part.
 * @param damages by name, each a function that is given the connection and damages the journal "k".
 */
export function deletesDamagedJournals(connect, damages) {
  for (const [name, damage] of Object.entries(damages)) {
    it(`deletes all of a journal that ${name}, and no other`, async () => {
      const connection = await connect();
      const { storage, rows } = connection;
      await storage.append("k2", at(0), ["0"], [["t", 0]]);
      const before = await rows();
      await storage.append("k", at(0), ["0", '"private"', "2"], [["t", 0]]);
      await damage(connection);

      const { incarnation, length } = await storage.read("k", 0, 0, []);
      expect(await storage.delete("k", { incarnation, length })).to.equal(true);
      expect(await rows()).to.deep.equal(before);

      await storage.append("k", at(0, randomUUID()), ["0"], []);
      expect(await storage.delete("k", { incarnation, length }), "a second, late delete").to.equal(false);
    });
  }
}

/** Asserts that the journal "k", whose head is lost, is not taken for a new chat. */
export async function expectHeadless(storage) {
  for (const [to, tags] of [
    [END, []],
    [0, ["t"]],
  ]) {
    const error = await rejection(pageOf(storage, "k", 0, to, tags));
    expect(error.message).to.include("Part of the chat is missing");
  }
  expect(await storage.append("k", at(0), ["0"], [])).to.equal(false);
}
