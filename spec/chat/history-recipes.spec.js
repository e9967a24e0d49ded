import { handoff, Usage } from "@openai/agents";
import {
  EnvValueReference,
  Manifest,
  registerEnvValueReference,
  SandboxAgent,
  shell,
} from "@openai/agents/sandbox";
import { UnixLocalSandboxClient } from "@openai/agents/sandbox/local";
import { removeAllTools } from "@openai/agents-core/extensions";
import { expect } from "chai";
import { createChats } from "run-output-stream/chat";
import { decide, openChats, said, text } from "../support/chats.js";
import { setEnv } from "../support/environment.js";
import { runSample } from "../support/manual.js";
import { collect, until } from "../support/observe.js";
import { response, startProvider } from "../support/provider.js";
import { defer, tempPath } from "../support/resources.js";
import { call, makeAgent, makeStrictAgent, makeTool, message, StrictModel } from "../support/script.js";

const player = (chats) => async (request, runOptions) => collect(await chats.send("c", request, runOptions));

describe("the manual on a chat's history", () => {
  it("chooses an agent for each user, stays with a specialist, and limits the turns", async () => {
    const { chats, desk, billing, guest } = await runSample("isCustomer");
    desk.model = new StrictModel([[call("transfer_to_Billing", "h1")]]);
    billing.model = new StrictModel(Array(22).fill(["Billing."]));
    guest.model = new StrictModel([["Guest."]]);
    const ask = async (content, isCustomer) =>
      (await player(chats)(text(content), { context: { isCustomer } })).at(-1).finalOutput;
    for (let turn = 0; turn < 22; turn++) expect(await ask(`${turn}`, true)).to.equal("Billing.");
    expect(await ask("last", false)).to.equal("Guest.");
    expect(said(guest.model.requests[0].input)).to.have.length(41).and.include("user 2");
  });

  it("is right that a handoff's input filter holds only for its own turn", async () => {
    const specialist = makeStrictAgent([["Done."]], { name: "B" });
    const handoffs = [handoff(specialist, { inputFilter: removeAllTools })];
    const scripts = [[call("look", "c1")], [call("transfer_to_B", "h1")], ["Again."]];
    const { play, input } = openChats(scripts, { tools: [makeTool("look")], handoffs });
    await play(text("one"));
    await play(text("two"));
    expect(said(specialist.model.requests[0].input)).to.deep.equal(["user one"]);
    expect(input()).to.include("result ok");
  });

  it("imports a ticket, which the model and the page then have", async () => {
    const { importTicket } = await runSample("importTicket");
    const { chats, play, input, shown } = openChats([["Sorry."]]);
    const mails = [
      { fromUser: true, text: "Where is it?" },
      { fromUser: false, text: "On its way." },
    ];
    const imported = ["user Where is it?", "assistant On its way."];
    expect(said(await importTicket(chats, "c", mails))).to.deep.equal(imported);
    await play(text("Still?"));
    expect(input()).to.deep.equal([...imported, "user Still?"]);
    expect((await shown())[0]).to.deep.equal(["Where is it?", "completed", "On its way."]);
  });

  it("sends nothing from before a compaction, and still shows it", async () => {
    const compaction = { type: "compaction", id: "cmp_1", encrypted_content: "short" };
    const { responses, requests } = await startProvider([
      response("One."),
      response(compaction, "Two."),
      response("Three."),
    ]);
    const { chats } = await runSample("compactThreshold", makeAgent([], { model: responses }));
    for (const content of ["one", "two", "three"]) await player(chats)(text(content));
    const { input, context_management } = requests[2].body;
    expect(context_management).to.deep.equal([{ type: "compaction", compact_threshold: 100_000 }]);
    expect(input.map(({ role, encrypted_content }) => role ?? encrypted_content)).to.deep.equal([
      "short",
      "assistant",
      "user",
    ]);
    expect(await chats.turns("c")).to.have.length(3);
  });

  it("keeps a summary that has every turn which the history has lost", async () => {
    const agent = makeStrictAgent(Array(31).fill(["Fine."]));
    let written = 0;
    // This writer's summary lists the turns that it is told of.
    agent.model.getResponse = async ({ systemInstructions, input }) => {
      const turns = new Set(`${systemInstructions} ${said(input)}`.match(/turn\d+/g));
      written++;
      return { output: [message([...turns].join(" "))], usage: new Usage() };
    };
    const { chats, summaries } = await runSample("const summaries", agent);
    const names = Array.from({ length: 31 }, (_, index) => `turn${index + 1}`);
    for (const [index, name] of names.entries()) {
      await player(chats)(text(name));
      if (index % 10 === 9) await until(() => summaries.get("c")?.text.endsWith(name));
    }
    const { systemInstructions, input } = agent.model.requests.at(-1);
    expect(systemInstructions.match(/turn\d+/g)).to.deep.equal(names.slice(0, 30));
    expect([said(input)[0], written]).to.deep.equal(["user turn11", 3]);
  });
});

describe("a chat whose agent has a sandbox", () => {
  const SECRET = "s3cret-t0ken";
  const stored = (storage) => [...storage].join();
  beforeEach(() =>
    setEnv({ DEPLOY_TOKEN: SECRET, OPENAI_AGENTS_SANDBOX_SNAPSHOT_DIR: tempPath(), TMPDIR: tempPath() }),
  );

  /** An agent that writes a file, pauses, and then prints that file and the length of the secret. */
  function pausingAgent() {
    const run = (callId, cmd) => [call("exec_command", callId, { cmd, login: false })];
    const scripts = [
      run("c1", "echo kept > note"),
      [call("deploy", "c2")],
      run("c3", 'cat note; printf %s "$DEPLOY_TOKEN" | wc -c'),
      ["Done."],
    ];
    return makeStrictAgent(scripts, { tools: [makeTool("deploy", undefined, { needsApproval: true })] });
  }

  function openSandbox(DEPLOY_TOKEN) {
    const [{ model, tools }, storage, errors] = [pausingAgent(), new Map(), []];
    const defaultManifest = new Manifest({ environment: { DEPLOY_TOKEN } });
    const agent = new SandboxAgent({ name: "S", model, tools, capabilities: [shell()], defaultManifest });
    const chats = createChats({ agent, storage, onError: (error) => void errors.push(error.message) });
    const sandbox = { client: new UnixLocalSandboxClient() };
    return { agent, storage, errors, send: (chatId, request) => chats.send(chatId, request, { sandbox }) };
  }

  async function printedAfterPause({ send, storage, agent }) {
    const paused = await collect(await send("c", text("Deploy.")));
    await collect(await send("c", decide(paused, true)));
    expect(stored(storage)).to.include("unix_local").and.not.include(SECRET);
    return said(agent.model.requests[3].input).at(-1);
  }

  it("stores none of its environment, and has that and its files again after a pause, as in the manual", async () => {
    const agent = pausingAgent();
    expect(await printedAfterPause({ ...(await runSample("new SandboxAgent", agent)), agent })).to.match(
      /kept\s+12\s*$/,
    );
  });

  it("resolves an EnvValueReference again after a pause", async () => {
    class Token extends EnvValueReference {
      static type = "token";
      serialize = () => ({});
      resolve = async () => SECRET;
    }
    defer(registerEnvValueReference(Token, () => new Token()));
    expect(await printedAfterPause(openSandbox(new Token()))).to.match(/kept\s+12\s*$/);
  });

  it("has lost an ephemeral value after a pause", async () => {
    expect(await printedAfterPause(openSandbox({ value: SECRET, ephemeral: true }))).to.match(/kept\s+0\s*$/);
  });

  it("refuses to pause with a value that a function gave, and names the variable", async () => {
    const { send, storage, errors, agent } = openSandbox(async () => SECRET);
    expect((await collect(await send("c", text("Deploy.")))).at(-1).type).to.equal("error");
    expect(errors.join()).to.include("DEPLOY_TOKEN");
    expect(stored(storage) + errors).not.to.include(SECRET);
    expect((await collect(await send("c", text("Go on.")))).at(-1).type).to.equal("completed");
    expect(agent.tools[0].runs).to.equal(0);
  });
});
