import { randomBytes } from "node:crypto";
import { mock } from "node:test";
import { expect } from "chai";
import { createChats, mapStorage } from "run-output-stream/chat";
import { asks, decide, openChats, text } from "../support/chats.js";
import { appends, intercepted } from "../support/hard-storage.js";
import { locate } from "../support/locate.js";
import { ALL, collect, drain, ofType, rejection, until } from "../support/observe.js";
import { call, gate, makeTool } from "../support/script.js";

const SIZE = 200_000;
const picture = () => `data:image/png;base64,${randomBytes(0.75 * SIZE).toString("base64")}`;
const photo = (id, image = picture()) => text([{ type: "input_image", image }], id);
const ROWS = Array.from({ length: 5000 }, (_, id) => ({ id, name: `row ${id}` }));

/** Chats on a Map, with `coldRead(job)`, which gives the characters that a job reads on a new instance. */
function open(scripts, config, options) {
  const map = new Map();
  const setup = openChats(scripts, config, { ...options, storage: intercepted(mapStorage(map)) });
  const another = (storage = map) =>
    createChats({ agent: setup.agent, ...ALL, onError() {}, ...options, storage });
  async function coldRead(job) {
    let read = 0;
    const counting = intercepted(mapStorage(map), (attempt) => {
      const answer = attempt();
      read += answer?.entries?.join("").length ?? 0;
      return answer;
    });
    await job(another(counting));
    return read;
  }
  return { ...setup, map, another, coldRead };
}

const isLookUp = ({ method, args }) => method === "read" && args[3].some((tag) => tag.startsWith("v"));
const sending = (request) => async (chats) => collect(await chats.send("c", request));

describe("a chat's large values", () => {
  it("are read by a send only if the model is given them", async () => {
    const scripts = [[call("rows", "c1")], ["1"], ["2"], ["3"], ["4"]];
    const { play, coldRead, agent } = open(
      scripts,
      { tools: [makeTool("rows", () => ROWS)] },
      { maxHistoryTurns: 1 },
    );
    const given = photo("two");
    await play(photo("one"));
    await play(given);
    expect(await coldRead(sending(text("three")))).to.be.within(SIZE, SIZE + 10_000);
    expect(agent.model.requests.at(-1).input[0].content).to.deep.equal(given.message.content);
    expect(await coldRead(sending(text("four")))).to.be.below(10_000);
  });

  it("of the latest turn are not read by an edit, a Stop or a refusal, be they files or many small rows", async () => {
    const held = gate();
    const tools = [makeTool("rows", () => ROWS), asks()];
    const { chats, play, coldRead } = open([[call("rows", "c1")], [call("pay", "c2")], [held.model], ["2"]], {
      tools,
    });
    const paused = await play(photo("one"));
    const refused = (request) => async (other) =>
      expect((await rejection(other.send("c", request))).status).to.equal(409);
    const reads = [
      await coldRead(refused({ decisions: [{ approvalId: "other", approved: true }] })),
      await coldRead(refused({ ...photo("one"), replace: true, lastSeen: "other" })),
    ];
    await chats.send("c", decide(paused, true));
    await held.reached;
    reads.push(await coldRead(refused(text("two"))), await coldRead((other) => other.cancel("c")));
    reads.push(await coldRead(sending({ ...text("edited", "one"), replace: true })));
    for (const read of reads) expect(read).to.be.within(1, 20_000);
  });

  it("are not copied by turns or history, which still give the caller objects of its own", async () => {
    const { chats, play } = open([[call("rows", "c1")], ["1"], ["2"]], {
      tools: [makeTool("rows", () => ROWS)],
    });
    await play(photo("one"));
    await play(text("two"));
    const clone = mock.method(globalThis, "structuredClone");
    const readBoth = () => Promise.all([chats.turns("c"), chats.history("c")]);
    const [turns, history] = await readBoth().finally(() => clone.mock.restore());
    expect(JSON.stringify(clone.mock.calls.map(({ result }) => result)).length).to.be.below(10_000);

    const before = JSON.stringify([turns, history]);
    for (const item of history) item.type = "changed";
    turns[0].message.content.pop();
    turns[0].view.parts[0].output.pop();
    expect(JSON.stringify(await readBoth())).to.equal(before);
  });

  it("that go with their chat while turns is reading them give an empty chat, and no error", async () => {
    const { chats, play, map, another } = open([["1"]]);
    await play(photo("one"));
    const deleting = intercepted(mapStorage(map), (attempt, about) =>
      isLookUp(about) ? chats.delete("c").then(attempt) : attempt(),
    );
    expect(await another(deleting).turns("c")).to.deep.equal([]);
  });

  it("are read once for ten messages at once, of which nine are refused", async () => {
    const held = gate();
    const { play, coldRead } = open([["1"], [held.model]]);
    await play(photo("one"));
    const read = await coldRead(async (chats) => {
      const sent = await Promise.allSettled(
        Array.from({ length: 10 }, (_, n) => chats.send("c", text(`m${n}`))),
      );
      expect(sent.filter(({ reason }) => reason?.code === "turn_running")).to.have.length(9);
      await held.reached;
      await chats.cancel("c");
    });
    expect(read).to.be.within(SIZE, 1.5 * SIZE);
  });

  it("from before a compaction are not read", async () => {
    const { chats, play, coldRead } = open([["1"], ["2"]]);
    await play(photo("one"));
    await chats.append("c", [{ type: "compaction", encrypted_content: "summary" }]);
    expect(await coldRead(sending(text("two")))).to.be.below(10_000);
  });

  it("reach a follower on another instance whole, live and later", async () => {
    const [first, second] = [gate(), gate()];
    const report = { rows: ROWS, chart: picture() };
    const scripts = [[first.model, call("report", "c1")], [call("report", "c2")], [second.model, "Done."]];
    const { chats, another, map } = open(scripts, { tools: [makeTool("report", () => report)] });
    const own = collect(await chats.send("c", text("one")));
    await first.reached;
    const lookUps = [];
    const watched = intercepted(mapStorage(map), (attempt, about) => {
      if (isLookUp(about)) lookUps.push(...about.args[3]);
      return attempt();
    });
    const live = collect(await another(watched).follow("c"));
    first.open();
    second.open();
    const expected = await own;
    expect(ofType(expected, "tool_output").map(({ output }) => output)).to.deep.equal([report, report]);
    expect([await live, await collect(await another().follow("c"))]).to.deep.equal([expected, expected]);
    // The live follower has read them with its poll.
    expect(lookUps).to.deep.equal([]);
    expect([...map.values()].filter((value) => value.includes(report.chart.slice(-100)))).to.have.length(1);
  });

  it("keep their places when a Stop from another instance lands just before them", async () => {
    const rows = makeTool("rows", () => ROWS);
    const { chats, another, storage, map } = open([[call("rows", "c1")], ["2"], ["3"]], { tools: [rows] });
    let stopping;
    storage.around = async (attempt, about) => {
      if (stopping || !appends('"digest"')(about)) return attempt();
      stopping = another().cancel("c");
      await until(() => [...map.values()].join().includes('"stop"'));
      return attempt();
    };
    await collect(await chats.send("c", text("one")));
    expect(await stopping).to.equal(true);
    expect((await another().turns("c"))[0].view.parts[0].output).to.deep.equal(ROWS);
  });

  it("are not confused with a user's text that has the stored form of a placeholder", async () => {
    const { play, another, map } = open([["1"], ["2"]]);
    await play(photo("one"));
    const [stored] = [...map.values()].join().match(/<[\w-]+:\w+:\d+>/);
    const request = text([{ type: "input_text", text: stored }, ...photo().message.content], "two");
    await play(request);
    expect((await another().turns("c"))[1].message).to.deep.equal(request.message);
  });

  it("are found after a stale read, and named as lost if the storage has lost them", async () => {
    const { play, another, map } = open([["1"]]);
    const request = photo("one");
    await play(request);
    let staleReads = 2;
    const stale = intercepted(mapStorage(map), (attempt, about) =>
      isLookUp(about) && staleReads-- > 0 ? undefined : attempt(),
    );
    expect((await another(stale).turns("c"))[0].message).to.deep.equal(request.message);
    let isBehind = true;
    const behind = intercepted(mapStorage(map), (attempt, { args }) => {
      const page = attempt();
      if (args[1] !== 1 || !isBehind) return page;
      isBehind = false;
      return { ...page, length: 1, entries: [] };
    });
    expect((await another(behind).turns("c"))[0].message).to.deep.equal(request.message);
    map.delete([...map.keys()].find((key) => key.includes("/tag/v")));
    expect((await rejection(another().turns("c"))).message).to.include("has lost a file");
  });

  it("are written again if only a stale copy of a deleted chat has them", async () => {
    const { chats, play, storage, map } = open([["1"], ["2"], ["3"]]);
    const request = photo("two");
    await play(request);
    const earlierLife = mapStorage(new Map(map));
    await chats.delete("c");
    await play(text("one"));
    const answers = [(args) => earlierLife.read(...args)];
    storage.around = (attempt, about) => (isLookUp(about) && answers.shift()?.(about.args)) || attempt();
    await play(request);
    expect((await chats.turns("c"))[1].message).to.deep.equal(request.message);
  });

  it("are written once if their write lands but its answer is lost, and the storage is then down", async () => {
    const { play, storage, another } = open([[call("rows", "c1")], ["Done."]], {
      tools: [makeTool("rows", () => ROWS)],
    });
    let failures;
    storage.around = (attempt, about) => {
      if (failures === undefined && appends('"digest"')(about)) {
        attempt();
        failures = 3;
      }
      return failures > 0 && failures-- ? Promise.reject(new Error("down")) : attempt();
    };
    expect((await play(text("one"))).at(-1).type).to.equal("completed");
    expect((await another().turns("c"))[0].view.parts.map(({ type }) => type)).to.deep.equal([
      "tool",
      "text",
    ]);
  });

  it("include a result that has many small parts", async () => {
    const { chats, play, agent, coldRead } = open([["1"], ["2"]], {}, { maxHistoryTurns: 1 });
    const output = ROWS.map(({ name }) => ({
      stdout: name,
      stderr: "",
      outcome: { type: "exit", exitCode: 0 },
    }));
    const items = [
      { role: "user", content: "List them." },
      { type: "shell_call", callId: "s1", status: "completed", action: { commands: ["ls"] } },
      { type: "shell_call_output", callId: "s1", output },
    ];
    await chats.append("c", items);
    expect(await coldRead((other) => other.cancel("c"))).to.be.below(10_000);
    await play(text("two"));
    expect(agent.model.requests[0].input[2].output).to.deep.equal(output);
  });

  it("of a chat that is deleted before they are read end a follower in an error", async () => {
    const { chats, play } = open([[call("rows", "c1")], ["1"]], { tools: [makeTool("rows", () => ROWS)] });
    await play(text("one"));
    const followed = await chats.follow("c");
    await chats.delete("c");
    const { events, error } = await drain(followed);
    expect([events, error.message.includes("deleted")]).to.deep.equal([[], true]);
  });

  it("of a message are taken over by a regenerate, and so is a page's result that comes with it", async () => {
    const { play, agent, input } = open([[call("locate", "c1")], ["Oslo."]], { tools: [locate()] });
    const request = photo("one");
    await play(request);
    await play({ ...request, replace: true, results: [{ callId: "c1", output: "Oslo" }] });
    expect(agent.model.requests.at(-1).input[0].content).to.deep.equal(request.message.content);
    expect(input().slice(1)).to.deep.equal(["call locate", "result Oslo"]);
  });

  it("stay apart from a page's result that comes with an edit", async () => {
    const [result, question, answer] = ["result ", "question ", "answer "].map((word) => word.repeat(60));
    const { play, another, input } = open([[call("locate", "c1")], [answer]], { tools: [locate()] });
    await play(photo("one"));
    await play({ ...text(question, "one"), replace: true, results: [{ callId: "c1", output: result }] });
    const [left, edited] = await another().turns("c", { all: true });
    expect([
      left.view.parts[0].output,
      edited.message.content,
      edited.view.parts[0].text,
      input(),
    ]).to.deep.equal([result, question, answer, [`user ${question}`]]);
  });
});
