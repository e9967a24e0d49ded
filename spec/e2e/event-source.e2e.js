import { createServer } from "node:http";
import { expect } from "chai";
import express from "express";
import { createRunStore, sendSse } from "run-output-stream";
import { useChromium } from "../support/browser.js";
import { textOf } from "../support/observe.js";
import { listen } from "../support/resources.js";
import { call, gate, makeTool, nextTurn, start } from "../support/script.js";

describe("Chromium's EventSource", () => {
  const openPage = useChromium();

  /** Returns all that an EventSource gets before it stops reconnecting. */
  async function read(handle) {
    const app = express()
      .get("/run", handle)
      .get("/", (_req, res) => res.send("<title>a</title>"));
    const page = await openPage(await listen(createServer(app)));
    return page.evaluate(
      () =>
        new Promise((resolve) => {
          const source = new EventSource("/run");
          const records = [];
          source.onmessage = ({ data }) => records.push(JSON.parse(data));
          source.onerror = () => source.readyState === EventSource.CLOSED && resolve(records);
        }),
    );
  }

  it("reads a run, and its reconnect runs nothing twice", async () => {
    const [charge, statuses] = [makeTool("charge"), []];
    const records = await read(async (_req, res) => {
      await sendSse(await start([[call("charge", "c1")], ["é\n\n", "b"]], { tools: [charge] }), res);
      statuses.push(res.statusCode);
    });
    expect([textOf(records), records.at(-1).type, charge.runs, statuses]).to.deep.equal([
      "é\n\nb",
      "completed",
      1,
      [200, 204],
    ]);
  });

  it("does not run the agent again when it is cut before the first record", async () => {
    const statuses = [];
    await read(async (_req, res) => {
      setTimeout(() => res.destroy(), 200);
      await sendSse(await start([[gate().model]]), res);
      statuses.push(res.statusCode);
    });
    expect(statuses).to.deep.equal([200, 204]);
  });

  it("goes on with a stored run after a cut, and stops after its end", async () => {
    const [store, held, asked] = [createRunStore(), gate(), []];
    const { runId } = await store.start(await start([["a", nextTurn, "b", held.model, "c"]]));
    const records = await read(async (req, res) => {
      if (asked.push(req.get("Last-Event-ID")) === 1) setTimeout(() => res.destroy(), 200);
      else held.open();
      await sendSse(await store.follow(runId), res);
    });
    expect([textOf(records), asked]).to.deep.equal(["abc", [undefined, "2", "4"]]);
  });
});
