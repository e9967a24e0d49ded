import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect } from "chai";
import { expectStopped, parseRecords, textOf, typesOf, until } from "../support/observe.js";
import { deferred, fail, gate, heldInTool, numbered, start, stream } from "../support/script.js";
import { frameworks, gather, serve } from "../support/servers.js";

const timers = () => process.getActiveResourcesInfo().filter((name) => name === "Timeout").length;

for (const framework of Object.keys(frameworks)) {
  describe(`a run served by ${framework}`, () => {
    /** Serves one request. `settled` resolves with the outcome once no timer or listener of ours is left. */
    async function exchange(begin, method) {
      const [ended, errors, seen] = [deferred(), [], {}];
      const send = await serve(
        framework,
        async (res) => {
          seen.res = res;
          seen.result = await begin(res);
          seen.listeners = listeners(res);
          return seen.result;
        },
        { onEnd: ended.resolve, onError: (error) => errors.push(error) },
      );
      const before = timers();
      const settled = async () => {
        const outcome = await ended.promise;
        await until(() => timers() <= before);
        // Under Hono the listeners on the response are its own.
        if (framework !== "Hono") await until(() => listeners(seen.res) <= seen.listeners);
        return outcome;
      };
      return { ...send(method), errors, seen, settled };
    }
    const listeners = (res) =>
      ["close", "error", "drain", "unpipe"].reduce((sum, name) => sum + res.listenerCount(name), 0);

    it("sends the headers before any text, and the first line while the model is held", async () => {
      const [first, second] = [gate(), gate()];
      const { answer, settled } = await exchange(() => start([[first.model, "a", second.model, "b"]]));
      const { status, headers, body } = await answer;
      expect(status).to.equal(200);
      expect(headers).to.include({
        "content-type": "application/x-ndjson; charset=utf-8",
        "cache-control": "no-store, no-transform",
        "x-accel-buffering": "no",
        "x-content-type-options": "nosniff",
      });
      const received = gather(body);
      first.open();
      await until(() => received.text().endsWith('{"type":"text_delta","delta":"a"}\n'));
      second.open();
      expect(typesOf(parseRecords(await received.ended))).to.deep.equal([
        "text_delta",
        "text_delta",
        "completed",
      ]);
      expect((await settled()).event.finalOutput).to.equal("ab");
    });

    for (const deltas of [0, 20_000]) {
      it(`ends cleanly on a masked error line when the run fails after ${deltas} deltas`, async () => {
        const boom = new Error("SECRET");
        const { answer, settled, errors } = await exchange(() => start([[...numbered(deltas), fail(boom)]]));
        const records = parseRecords(await text((await answer).body));
        expect(textOf(records)).to.equal(numbered(deltas).join(""));
        expect(records.slice(deltas)).to.deep.equal([
          { type: "error", error: { code: "run_failed", message: "The run failed." } },
        ]);
        expect(await settled()).to.include({ status: "failed", error: boom });
        expect(errors).to.deep.equal([boom]);
      });
    }

    it("stops the run when the client leaves during a tool", async () => {
      const setup = heldInTool();
      const { answer, leave, settled, errors, seen } = await exchange(() => stream(setup.agent));
      await Promise.all([answer, setup.held.reached]);
      leave();
      await expectStopped(setup, seen.result);
      expect(await settled()).to.include({ status: "disconnected" });
      expect(errors).to.deep.equal([]);
    });

    it("stops the run when the client had left before the call", async () => {
      const setup = heldInTool();
      const { leave, settled, seen } = await exchange(async (res) => {
        const [result] = await Promise.all([stream(setup.agent), once(res, "close")]);
        return result;
      });
      await setup.held.reached;
      leave();
      expect(await settled()).to.include({ status: "disconnected" });
      await expectStopped(setup, seen.result);
    });

    it("answers HEAD with the headers, and stops the run", async () => {
      const { answer, settled, seen } = await exchange(() => stream(heldInTool().agent), "HEAD");
      expect((await answer).headers["content-type"]).to.include("application/x-ndjson");
      expect(await settled()).to.include({ status: "disconnected" });
      expect(seen.result.cancelled).to.equal(true);
    });
  });
}
