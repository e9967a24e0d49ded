import { expect } from "chai";
import { readRunOutput } from "run-output-stream/client";
import { startNginx } from "../support/nginx.js";
import { drain, expectStopped, ofType, parseLines, textOf, until } from "../support/observe.js";
import { listen } from "../support/resources.js";
import { fail, gate, heldInTool, start, stream } from "../support/script.js";
import { frameworks, gather, request } from "../support/servers.js";

async function behindNginx(begin, options) {
  return startNginx({ "/": await listen(frameworks.Express(begin, { onError() {}, ...options })) });
}

describe("a run behind nginx", () => {
  it("arrives line by line", async () => {
    const gates = [gate(), gate(), gate()];
    const url = await behindNginx(() => start([gates.flatMap((held, index) => [`${index}`, held.model])]));
    const { events, error } = await drain(readRunOutput(await fetch(url)), ({ delta }) =>
      gates[delta]?.open(),
    );
    expect([textOf(events), error]).to.deep.equal(["012", undefined]);
  });

  it("outlasts the read timeout during a slow tool, thanks to heartbeats", async () => {
    const { agent, held } = heldInTool();
    const url = await behindNginx(() => stream(agent), { heartbeatMs: 100 });
    const received = gather((await request(url).answer).body);
    await until(() => received.text().split("heartbeat").length > 25);
    held.open();
    expect(ofType(parseLines(await received.ended), "completed")).to.have.length(1);
  });

  it("is cut by that timeout without heartbeats, which stops the run and reads as truncated", async () => {
    const setup = heldInTool();
    const result = await stream(setup.agent);
    const url = await behindNginx(() => result, { heartbeatMs: 0 });
    expect((await drain(readRunOutput(await fetch(url)))).error.code).to.equal("truncated");
    await expectStopped(setup, result);
  });

  it("still shows a failure as a failure", async () => {
    const url = await behindNginx(() => start([["a", fail(new Error("boom"))]]));
    expect((await drain(readRunOutput(await fetch(url)))).error.code).to.equal("run_failed");
  });
});
