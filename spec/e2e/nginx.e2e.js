import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect } from "chai";
import { readRunOutput } from "run-output-stream/client";
import { drain, expectStopped, ofType, parseLines, textOf, until } from "../support/observe.js";
import { defer, listen, tempPath } from "../support/resources.js";
import { fail, gate, heldInTool, start, stream } from "../support/script.js";
import { frameworks, gather, request } from "../support/servers.js";

/** Puts nginx, with its default buffering and a read timeout of one second, in front of a run. */
async function behindNginx(begin, options) {
  const upstream = await listen(frameworks.Express(begin, { onError() {}, ...options }));
  const probe = createServer();
  const url = await listen(probe);
  await once(probe.close(), "close");

  const folder = tempPath();
  const temps = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (name) => `${name}_temp_path ${name};`,
  );
  writeFileSync(
    join(folder, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; events {}
     http { access_log off; ${temps.join(" ")}
       server { listen ${new URL(url).host};
         location = /ready { return 204; }
         location / { proxy_pass ${upstream}; proxy_read_timeout 1s; } } }`,
  );
  const nginx = spawn(process.env.NGINX ?? "nginx", ["-p", folder, "-c", "nginx.conf", "-e", "error.log"]);
  await once(nginx, "spawn");
  defer(() => nginx.kill() && once(nginx, "exit"));
  await until(() => fetch(`${url}/ready`).catch(() => false));
  return url;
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
