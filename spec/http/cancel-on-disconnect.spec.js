import { createServer } from "node:http";
import { expect } from "chai";
import { createRunStore, sendNdjson, toNdjsonResponse, toSseResponse } from "run-output-stream";
import { storedLinesOf } from "../../dist/lines/stored-run.js";
import { collect, drain, until } from "../support/observe.js";
import { listen } from "../support/resources.js";
import { deferred, fail, heldInTool, stream } from "../support/script.js";
import { frameworks, request, serve } from "../support/servers.js";

const options = { cancelOnDisconnect: true };

async function startHeld() {
  const [store, { held, paid, agent }] = [createRunStore(), heldInTool()];
  const stored = await store.start(() => stream(agent), { runId: "r" });
  await held.reached;
  const ending = async () => {
    const { type, error } = (await collect(await store.follow("r"))).at(-1);
    return [error?.reason ?? type, paid.runs];
  };
  return { store, stored, held, ending };
}

describe("cancelOnDisconnect", () => {
  for (const framework of Object.keys(frameworks)) {
    for (const sse of [false, true]) {
      it(`stops a stored run whose client leaves, with ${sse ? "events" : "NDJSON"} on ${framework}`, async () => {
        const { store, ending } = await startHeld();
        const { answer, leave } = (await serve(framework, () => store.follow("r"), { ...options, sse }))();
        await answer;
        leave();
        expect(await ending()).to.deep.equal(["cancel", 0]);
      });
    }
  }

  it("stops a run whose client left before the response began", async () => {
    const [{ stored, ending }, arrived] = [await startHeld(), deferred()];
    const url = await listen(
      createServer((_req, res) => arrived.resolve(res.on("close", () => sendNdjson(stored, res, options)))),
    );
    const { leave } = request(url);
    await arrived.promise.then(leave);
    expect(await ending()).to.deep.equal(["cancel", 0]);
  });

  it("stops nothing for a HEAD, a protocol that throws, a follower that the store has cut, or by default", async () => {
    const { store, held, ending } = await startHeld();
    const [followed, sent] = [await store.follow("r"), deferred()];
    request(
      await listen(createServer((_req, res) => sent.resolve(sendNdjson(followed, res, options)))),
      "HEAD",
    );
    await sent.promise;
    const protocol = { start: () => fail(new Error("boom")) };
    await drain(toSseResponse(await store.follow("r"), { ...options, protocol, onError() {} }).body);
    const cut = await store.follow("r");
    storedLinesOf(cut).open = () => ({ read() {}, ended: true, error: new Error("cut"), close() {} });
    await toNdjsonResponse(cut, options).text();
    await toNdjsonResponse(await store.follow("r")).body.cancel();
    held.open();
    expect(await ending()).to.deep.equal(["completed", 1]);
  });

  it("tells onError if the run cannot be stopped", async () => {
    const [{ stored, held }, errors] = [await startHeld(), []];
    storedLinesOf(stored).stop = () => Promise.reject(new Error("down"));
    await toNdjsonResponse(stored, { ...options, onError: (error) => errors.push(error) }).body.cancel();
    await until(() => errors[0]?.message === "down");
    held.open();
  });

  it("cannot be false for a run that is in no store", async () => {
    const result = await stream(heldInTool().agent);
    expect(() => toNdjsonResponse(result, { cancelOnDisconnect: false })).to.throw("continueOnDisconnect");
  });
});
