import { randomBytes } from "node:crypto";
import { expect } from "chai";
import { mapStorage } from "run-output-stream/chat";
import { asks, decide, openChats, text } from "../support/chats.js";
import { intercepted } from "../support/hard-storage.js";
import { collect } from "../support/observe.js";
import { call, makeTool } from "../support/script.js";

const base64 = (length) => randomBytes(0.75 * length).toString("base64");
const prose = (n) => `"Row ${n}",\n`.padEnd(1000, "lorem ipsum, ");

/** Chats with `cost(job)`, which resolves with the characters of the entries that the job writes and reads. */
function open(scripts, config, options) {
  let counts = { written: 0, read: 0 };
  const storage = intercepted(mapStorage(new Map()), (attempt, { method, args }) => {
    const answer = attempt();
    if (method === "append") counts.written += args[2].join("").length;
    if (method === "read") counts.read += answer?.entries.join("").length ?? 0;
    return answer;
  });
  async function cost(job) {
    counts = { written: 0, read: 0 };
    await job();
    return counts;
  }
  return { ...openChats(scripts, config, { ...options, storage }), cost };
}

describe("a chat's journal", () => {
  it("has a user's file once, across a pause, regenerates and the pause of a later turn", async () => {
    const image = `data:image/png;base64,${base64(1e6)}`;
    const request = text([{ type: "input_image", image }], "m");
    const scripts = [[call("pay", "c1")], ["1"], ["2"], ["3"], [call("pay", "c2")], ["4"]];
    const { chats, play, cost, agent } = open(scripts, { tools: [asks()] });
    const { written } = await cost(async () => {
      await play(decide(await play(request), true));
      for (const _ of [1, 2]) await play({ ...request, replace: true });
      await play(decide(await play(text("two")), true));
    });
    expect(written).to.be.within(1e6, 1.05e6);
    expect(agent.model.requests.at(-1).input[0].content[0].image).to.equal(image);
    expect((await chats.turns("c"))[0].message).to.deep.equal(request.message);
  });

  it("has a generated picture and a tool's file once each, across a pause and a regenerate", async () => {
    const [drawn, scanned] = [base64(1e6), base64(1e6)];
    const picture = {
      type: "hosted_tool_call",
      id: "ig1",
      name: "image_generation_call",
      status: "completed",
      output: drawn,
      providerData: { type: "image_generation_call", output_format: "png" },
    };
    const scan = makeTool("scan", () => ({ type: "image", image: `data:image/png;base64,${scanned}` }));
    const scripts = [[picture, call("scan", "c1")], [call("pay", "c2")], ["1"], ["2"]];
    const { chats, play, cost } = open(scripts, { tools: [scan, asks()] }, { emitFiles: true });
    const { written } = await cost(async () => {
      await play(decide(await play(text("one")), true));
      await play({ ...text("one"), replace: true });
    });
    expect(written).to.be.within(2e6, 2.05e6);
    const files = (await chats.turns("c"))[0].view.parts.filter(({ type }) => type === "file");
    expect(files.map(({ url }) => url.split(",")[1]).join() === `${drawn},${scanned}`).to.equal(true);
  });

  it("has each call's output about once, with a pause at each call too", async () => {
    const writtenFor = async (count, needsApproval) => {
      const scripts = [...Array.from({ length: count }, (_, n) => [call("f", `c${n}`, { n })]), ["ok"]];
      const { play, cost } = open(scripts, {
        tools: [makeTool("f", ({ n }) => prose(n), { needsApproval })],
      });
      const all = async (records) =>
        records.at(-1).interruptions.length && all(await play(decide(records, true)));
      return (await cost(async () => all(await play(text("one"), { maxTurns: 200 })))).written;
    };
    expect(await writtenFor(100, false)).to.be.below(250_000);
    // The SDK's states of these pauses add up to 4 MB.
    expect(await writtenFor(40, true)).to.be.below(450_000);
  });

  it("is read and written as much at turn 60 as at turn 6", async () => {
    const { chats, play, cost } = open(Array(60).fill(["An answer."]), {}, { maxHistoryTurns: 2 });
    const costs = [];
    for (let turn = 1; turn <= 60; turn++) {
      const sent = await cost(() => play(text("A question.", `m${turn + 10}`)));
      if (turn !== 6 && turn !== 60) continue;
      const [{ id: before }] = await chats.turns("c", { limit: 1 });
      const jobs = [
        () => chats.cancel("c"),
        async () => collect(await chats.follow("c")),
        () => chats.turns("c", { limit: 2, before }),
        () => chats.history("c"),
      ];
      costs.push([sent.written, sent.read]);
      for (const job of jobs) costs.at(-1).push((await cost(job)).read);
    }
    for (const [index, late] of costs[1].entries()) expect(late).to.be.within(1, 1.1 * costs[0][index]);
  });
});
