import KeyvRedis from "@keyv/redis";
import { expect } from "chai";
import Keyv from "keyv";
import { readRunOutput } from "run-output-stream/client";
import { createRedisRunStore } from "run-output-stream/redis";
import { behavesLikeChats } from "../chat/suite.js";
import { decide, text } from "../support/chats.js";
import { collect, textOf, until } from "../support/observe.js";
import { startServer } from "../support/process.js";
import { startRedis } from "../support/redis.js";
import { defer } from "../support/resources.js";

describe("chats with Keyv and a store on Redis", () => {
  let server;
  beforeEach(async () => {
    server = await startRedis();
    defer(server.stop);
  });

  behavesLikeChats(async () => {
    const [redis, storage] = [
      await server.connect(),
      new Keyv(new KeyvRedis({ socket: { path: server.path } }), { throwOnErrors: true }),
    ];
    const store = createRedisRunStore(redis);
    defer(() =>
      store.close({ signal: AbortSignal.abort() }).then(() => redis.destroy() ?? storage.disconnect()),
    );
    return { storage, store };
  });

  const instances = (leaseMs) =>
    Promise.all([0, 1].map(() => startServer(["spec/support/chat-server.js", server.path, leaseMs])));
  const post = ({ url }, body) =>
    fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  const play = async (...args) => collect(readRunOutput(await post(...args)));

  it("runs the tool once for ten decisions at once on two processes", async () => {
    const both = await instances(15_000);
    const decision = decide(await play(both[0], text("pay")), true);
    const answers = await Promise.all(
      Array.from({ length: 10 }, (_, index) => play(both[index % 2], decision)),
    );
    expect(answers.map((records) => textOf(records))).to.deep.equal(
      Array(10).fill("user pay|assistant Pay?|call pay|result paid"),
    );
    expect(both.map(({ printed }) => printed()).join("")).to.equal("paid\n");
  });

  it("does not run an approved tool again when its owner is killed in it, and takes a message after a lease", async () => {
    const [owner, other] = await instances(1000);
    const decision = decide(await play(owner, text("hang")), true);
    await post(owner, decision);
    await until(() => owner.printed() === "paid\n");
    owner.child.kill("SIGKILL");
    expect((await post(other, text("next"))).status).to.equal(409);
    expect(await (await post(other, decision)).text()).to.include("run_lost");
    expect(textOf(await play(other, text("next")))).to.match(
      /^user hang\|assistant Pay\?\|call pay\|result .*may have had its effect.*\|user next$/,
    );
    expect([(await (await fetch(other.url)).json())[0].view.parts[1].state, other.printed()]).to.deep.equal([
      "unknown",
      "",
    ]);
  });
});
