import { expect } from "chai";
import { createRunStore } from "run-output-stream";
import { LineQueue } from "../../dist/lines/line-queue.js";
import { iterate } from "../../dist/run/source.js";
import { lineStoreOf } from "../../dist/store/line-store.js";
import { MemoryRun } from "../../dist/store/memory-run.js";
import { storeOn } from "../../dist/store/run-store.js";
import { collect, drain, until } from "../support/observe.js";
import { deferred, nextTurn } from "../support/script.js";

/** Each character stands for a line. */
const linesFor = (letters) => ({
  text: [...letters].map((each) => `"${each}"\n`).join(""),
  count: letters.length,
});
const lettersIn = (batches) =>
  batches
    .flatMap(({ text }) => text.split("\n").slice(0, -1))
    .map((line) => JSON.parse(line).error?.code ?? JSON.parse(line))
    .join("");
const readAll = async (source) => lettersIn(await collect(iterate(source)));

function runOf(letters, hasEnded = false) {
  const run = new MemoryRun();
  run.append(linesFor(letters), hasEnded);
  return run;
}

/** Reserves a run, and returns the queue of its lines. */
function keepRun(store, cancel = () => true) {
  const reserved = lineStoreOf(store).reserve("r", cancel);
  const queue = new LineQueue(Infinity);
  reserved.keep(queue);
  const add = (letters) => {
    for (const letter of letters) queue.push(linesFor(letter).text);
  };
  return { ...reserved, add, end: () => queue.end() };
}

describe("a store that keeps the lines of another owner", () => {
  const backendWith = (methods) => storeOn({ close() {}, ...methods });

  it("gives them to its own followers, and to the store's", async () => {
    const store = createRunStore();
    const run = keepRun(store);
    const open = lineStoreOf(store).follow("r", expect.fail);
    run.add("a".repeat(5000));
    run.add("bc");
    run.end();
    await run.done;
    expect([await readAll(open(5000)), await readAll(run.open(5001))]).to.deep.equal(["bc", "c"]);
    expect((await collect(await store.follow("r", { after: 4999 }))).join("")).to.equal("abc");
    expect(
      await readAll(lineStoreOf(store).follow("r", (after) => runOf("xy", true).open(after))(1)),
    ).to.equal("y");
  });

  it("waits for the run in close, cancels it on the signal, and refuses a later one", async () => {
    const [store, reasons] = [createRunStore(), []];
    const run = keepRun(store, (_because, reason) => reasons.push(reason) > 0);
    expect(await store.cancel("r")).to.equal(true);
    const closed = store.close({ signal: AbortSignal.abort() }).then(() => reasons.push("closed"));
    await nextTurn();
    expect(reasons).to.deep.equal(["cancel", "shutdown"]);
    expect(() => keepRun(store))
      .to.throw()
      .with.property("code", "store_closed");
    run.end();
    await closed;
  });

  it("frees the place of a run that did not start", async () => {
    const store = createRunStore();
    const reserved = lineStoreOf(store).reserve("r", expect.fail);
    reserved.release();
    await store.close();
    expect(await store.status("r")).to.equal(undefined);
  });

  const failing = {
    "is full": () => createRunStore({ maxBytes: 1 }),
    "cannot be reached": () => backendWith({ create: () => Promise.reject(new Error("down")) }),
    "never answers": () => backendWith({ create: () => new Promise(() => {}) }),
    "has the id already": () => backendWith({ create: async () => undefined }),
  };
  for (const [name, openStore] of Object.entries(failing)) {
    it(`goes on, and closes, when its backend ${name}`, async () => {
      const store = openStore();
      const run = keepRun(store, expect.fail);
      run.add("a");
      await nextTurn();
      run.add("b");
      run.end();
      await store.close();
      expect(await readAll(run.open(0))).to.equal("ab");
    });
  }

  it("sends a slow backend the lines that came during an append together", async () => {
    const [appends, reply] = [[], deferred()];
    const append = (lines, isLast) => appends.push([lettersIn([lines]), isLast]) && reply.promise;
    const run = keepRun(backendWith({ create: async () => ({ append }) }));
    for (const letter of "abc") {
      run.add(letter);
      await nextTurn();
    }
    run.end();
    reply.resolve();
    await run.done;
    expect(appends).to.deep.equal([
      ["a", false],
      ["bc", true],
    ]);
  });

  describe("followed from another process", () => {
    /** Follows a run that is in a shared backend and in a fallback. `cut()` fails the backend's follower. */
    function follow(inStore, inFallback, after = 0) {
      const opened = { store: inStore?.open(after), fallback: undefined };
      const store = backendWith({ openShared: async () => opened.store });
      function openFallback(from) {
        opened.fallback = inFallback.open(from);
        return opened.fallback;
      }
      const source = lineStoreOf(store).follow("r", openFallback)(after);
      const batches = [];
      const reading = drain(iterate(source), (lines) => void batches.push(lines));
      return {
        opened,
        seen: (letters) => until(() => lettersIn(batches) === letters),
        result: reading.then(({ error }) => lettersIn(batches) + (error ? ` ${error.message}` : "")),
        cut() {
          opened.store.error = new Error("The store is down.");
          inStore.append(linesFor(""), true);
        },
      };
    }

    it("never opens the fallback for a run that the store has whole", async () => {
      const { result, opened } = follow(runOf("abc", true), runOf("abc", true), 1);
      expect([await result, opened.fallback]).to.deep.equal(["bc", undefined]);
    });

    it("reads the fallback for a run that the store does not have", async () => {
      expect(await follow(undefined, runOf("abc", true), 1).result).to.equal("bc");
    });

    it("goes on from the fallback when the store fails, with no line lost or repeated", async () => {
      const inFallback = runOf("a");
      const { seen, cut, result, opened } = follow(runOf("abc"), inFallback);
      await seen("abc");
      cut();
      await nextTurn();
      expect(opened.fallback, "the fallback, before any timer").not.to.equal(undefined);
      inFallback.append(linesFor("bcde"), true);
      expect(await result).to.equal("abcde");
    });

    it("takes each line from whichever has it first, once the store has been quiet", async () => {
      const [inStore, inFallback] = [runOf("a"), runOf("abc")];
      const { seen, result } = follow(inStore, inFallback);
      await seen("abc");
      inStore.append(linesFor("bcd"), false);
      await seen("abcd");
      inFallback.append(linesFor("de"), true);
      expect(await result).to.equal("abcde");
    });

    const endings = {
      "ends on the fallback's last line if the store was one line ahead of it": ["abZ", "abcZ"],
      "ends on run_lost if the store was further ahead": ["aZ", "abcrun_lost"],
      "does not repeat a last line that the store has given": ["abc", "abc"],
    };
    for (const [name, [fallbackLetters, expected]] of Object.entries(endings)) {
      it(name, async () => {
        const { seen, cut, result } = follow(runOf("abc"), runOf(fallbackLetters, true));
        await seen("abc");
        cut();
        expect(await result).to.equal(expected);
      });
    }

    it("is cut with the fallback's error", async () => {
      const inFallback = runOf("a");
      const { seen, opened, result } = follow(undefined, inFallback);
      await seen("a");
      opened.fallback.error = new Error("The storage is down.");
      inFallback.append(linesFor(""), true);
      expect(await result).to.equal("a The storage is down.");
    });

    it("closes what the store opens after the reader has left", async () => {
      const closed = deferred();
      const store = backendWith({ openShared: async () => ({ close: closed.resolve }) });
      lineStoreOf(store).follow("r", expect.fail)(0).close();
      await closed.promise;
    });
  });
});
