import { createServer } from "node:http";
import { mock } from "node:test";
import { expect } from "chai";
import { createRunStore, sendNdjson, toNdjsonResponse, toSseResponse } from "run-output-stream";
import { readRunOutput, readRunView } from "run-output-stream/client";
import { collect, drain, textOf } from "../support/observe.js";
import { defer, listen } from "../support/resources.js";
import { nextTurn, start } from "../support/script.js";

const DELTA = '{"type":"text_delta","delta":"a"}\n';
const LAST = '{"type":"completed"}\n';

/** Reads from a server that answers each request with the next of `answers`, and notes each `after`. */
async function readFrom(answers, options, afterEach) {
  const asked = [];
  const url = await listen(createServer((_req, res) => answers.shift()(res)));
  const resume = (after, signal) => asked.push(after) && fetch(url, { signal });
  return { asked, ...(await drain(readRunOutput(await fetch(url), { resume, ...options }), afterEach)) };
}
const ends =
  (text, status = 200) =>
  (res) =>
    res.writeHead(status).end(text);
const breaks = (text) => (res) => res.write(text, () => res.destroy());

/** Runs `read` under a clock that moves a second whenever the process is idle. */
async function underFastClock(read) {
  mock.timers.enable({ apis: ["setTimeout", "Date"] });
  defer(() => mock.timers.reset());
  const begun = Date.now();
  let result;
  read().then((value) => {
    result = value;
  });
  while (!result) await nextTurn().then(() => result ?? mock.timers.tick(1000));
  return { ...result, elapsed: Date.now() - begun };
}

describe("readRunOutput with resume", () => {
  it("carries on after a cut in mid-line, a network error and a 5xx, and counts no heartbeat", async () => {
    const answers = [
      ends(`${DELTA}{"type":"heartbeat"}\n{"ty`),
      (res) => res.destroy(),
      ends("", 502),
      ends(DELTA),
      ends(LAST),
    ];
    const { asked, events, error } = await readFrom(answers);
    expect([textOf(events), error, asked]).to.deep.equal(["aa", undefined, [1, 1, 1, 2]]);
  });

  it("carries on after a silence, also one before the headers, and closes those connections", async () => {
    let open = 0;
    const silent = (text) => (res) => ++open && res.on("close", () => open--) && text && res.write(text);
    const { events, error } = await readFrom(
      [silent(DELTA), silent(), (res) => res.end(open > 1 ? "" : LAST)],
      { silenceMs: 100 },
    );
    expect([events.length, error]).to.deep.equal([2, undefined]);
  });

  it("counts from where a stored run was first followed", async () => {
    const store = createRunStore();
    const { runId } = await store.start(await start([["a", "b", "c"]]));
    const follow = async (after) => toNdjsonResponse(await store.follow(runId, { after }));
    const { headers } = await follow(1);
    const cut = new Response('{"type":"text_delta","delta":"b"}\n', { headers });
    expect(textOf(await collect(readRunOutput(cut, { resume: follow })))).to.equal("bc");
    const url = await listen(
      createServer(async (req, res) =>
        sendNdjson(await store.follow(runId, { after: req.url.slice(1) }), res),
      ),
    );
    const fromSse = new Response('id: 2\ndata: {"type":"text_delta","delta":"b"}\n\n');
    expect(
      textOf(await collect(readRunOutput(fromSse, { resume: (after) => fetch(`${url}/${after}`) }))),
    ).to.equal("bc");
  });

  for (const respond of [toNdjsonResponse, toSseResponse]) {
    it(`repeats nothing when the route ignores after, and refuses a gap or another run, with ${respond.name}`, async () => {
      const store = createRunStore();
      for (const runId of ["mine", "other"])
        await collect(await store.start(() => start([["a", "b", "c"]]), { runId }));
      const read = async (runId, after) => {
        const resume = async () => respond(await store.follow(runId, { after }));
        const { events, error } = await drain(
          readRunOutput(new Response(DELTA, { headers: { "Run-Id": "mine" } }), { resume }),
        );
        return [textOf(events), error?.code];
      };
      expect(await read("mine", 0)).to.deep.equal(["abc", undefined]);
      expect(await read("mine", 2)).to.deep.equal(["a", "truncated"]);
      expect(await read("other", 1)).to.deep.equal(["a", "truncated"]);
    });
  }

  it("shows in the view that it is reconnecting, until it is back", async () => {
    const views = await collect(readRunView(new Response(DELTA), { resume: () => new Response(LAST) }));
    expect(views.map(({ status, reconnecting }) => reconnecting ?? status)).to.deep.equal([
      "running",
      true,
      "running",
      "completed",
    ]);
  });

  it("throws for a resume that returns no source, from the view too", async () => {
    for (const resume of [() => {}, async () => "text"]) {
      const { error } = await drain(readRunView(new Response(DELTA), { resume }));
      expect(error).to.be.instanceOf(TypeError).with.property("message").that.includes("resume must return");
    }
  });

  it("tries again after a sleep of more than a minute", async () => {
    let attempts = 0;
    const resume = () => {
      if (++attempts === 1) setImmediate(() => mock.timers.tick(600_000));
      return attempts < 4 ? Promise.reject(new TypeError("fetch failed")) : new Response(LAST);
    };
    expect(
      (await underFastClock(() => drain(readRunOutput(new Response(DELTA), { resume })))).error,
    ).to.equal(undefined);
  });

  it("stops at a 4xx, at a 204 and at an error record", async () => {
    expect((await readFrom([breaks(DELTA), ends("", 404)])).error).to.include({
      code: "http_status",
      status: 404,
    });
    expect((await readFrom([ends(DELTA), ends("", 204)])).error.code).to.equal("truncated");
    const lost = await readFrom([ends('{"type":"error","error":{"code":"run_lost"}}\n')]);
    expect([lost.error.code, lost.asked]).to.deep.equal(["run_lost", []]);
  });

  it("keeps the reason of an abort while it waits, and an abort inside resume", async () => {
    const [controller, reason] = [new AbortController(), new Error("unmounted")];
    const abortSoon = (res) => ends("", 503)(res) && setTimeout(() => controller.abort(reason), 20);
    expect(
      (await readFrom([ends(DELTA), abortSoon, () => {}], { signal: controller.signal })).error,
    ).to.equal(reason);
    const resume = () => fetch("http://127.0.0.1/", { signal: AbortSignal.abort() });
    expect((await readFrom([ends(DELTA)], { resume })).error.name).to.equal("AbortError");
  });

  const hopeless = {
    "network errors": () => Promise.reject(new TypeError("fetch failed")),
    "answers with nothing new": () => new Response('{"type":"heartbeat"}\n'),
    "no answer": () => new Promise(() => {}),
  };
  for (const [name, answer] of Object.entries(hopeless)) {
    it(`backs off, and gives up after a minute of ${name}`, async () => {
      let attempts = 0;
      const { error, elapsed } = await underFastClock(() =>
        drain(readRunOutput(new Response(DELTA), { resume: () => ++attempts && answer() })),
      );
      expect(error.code).to.equal("truncated");
      expect(elapsed).to.be.within(60_000, 63_000);
      expect(attempts).to.be.within(2, 30);
    });
  }

  it("outlasts a minute of cuts while heartbeats show that the run is alive", async () => {
    let attempts = 0;
    async function* resume() {
      await new Promise((resolve) => setTimeout(resolve, 15_000));
      yield ++attempts < 10 ? '{"type":"heartbeat"}\n' : LAST;
    }
    expect(
      (await underFastClock(() => drain(readRunOutput(new Response(DELTA), { resume })))).error,
    ).to.equal(undefined);
  });
});
