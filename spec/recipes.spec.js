import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { MemorySession } from "@openai/agents";
import { expect } from "chai";
import { toSseResponse } from "run-output-stream";
import { readRunView, reduceRun } from "run-output-stream/client";
import { WebSocket, WebSocketServer } from "ws";
import { said, text } from "./support/chats.js";
import { runSample, scratch, writeSample } from "./support/manual.js";
import { collect, drain, parseLines, rejection, textOf, until } from "./support/observe.js";
import { startServer } from "./support/process.js";
import { captureConsole, listen, root } from "./support/resources.js";
import {
  ask as askAgent,
  call,
  deferred,
  fail,
  gate,
  makeAgent,
  makeStrictAgent,
  makeTool,
  numbered,
  start,
  subAgent,
  tripwire,
} from "./support/script.js";

const post = (url, body) =>
  fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
const lastView = async (response) => (await collect(readRunView(await response))).at(-1);

describe("the manual", () => {
  it("has a shutdown recipe that logs and answers a run that outlasts a real SIGTERM, and then exits", async () => {
    const cwd = scratch();
    writeSample("const GRACE_MS", cwd);
    const script = `
      import { heldInTool } from ${JSON.stringify(pathToFileURL(join(root, "spec/support/script.js")))};
      Object.assign(globalThis, { agent: heldInTool().agent, input: "hi" });
      const { server } = await import("./sample.js");
      const print = () => console.log(server.address().port);
      server.listening ? print() : server.on("listening", print);`;
    const { child, url } = await startServer(["--input-type=module", "-e", script], {
      cwd,
      env: { ...process.env, PORT: "0", GRACE_MS: "200" },
    });
    const answer = await fetch(`${url}/runs`, { method: "POST" });
    const exited = child.kill("SIGTERM") && once(child, "exit");
    const [text, [code]] = await Promise.all([answer.text(), exited]);
    for (const lines of [text, readFileSync(join(cwd, "runs.ndjson"))])
      expect(parseLines(lines).at(-1).error).to.include({ code: "run_aborted", reason: "shutdown" });
    expect(code).to.equal(0);
  });

  it("has routes and a client that resume and stop a run, for its owner alone", async () => {
    const { ask } = await runSample("Keep this for Stop");
    const [held, views] = [gate(), []];
    const globals = { userOf: (req) => req.get("user") ?? "me" };
    const { app } = await runSample(
      'lastIndexOf(":")',
      makeAgent([["a", held.model, "b", gate().model]]),
      globals,
    );
    const server = createServer(app);
    let path;
    server.prependListener("request", ({ url }) => {
      path = url;
    });
    const url = await listen(server);
    const asked = ask(url, (view) => views.push(view));
    const shown = (text) => until(() => views.at(-1)?.parts[0].text === text);
    await shown("a");
    server.closeAllConnections();
    held.open();
    await shown("ab");
    for (const method of ["GET", "DELETE"]) {
      expect((await fetch(url + path, { method, headers: { user: "other" } })).status).to.equal(404);
    }
    expect(await (await fetch(url + path, { method: "DELETE" })).json()).to.deep.equal({ cancelled: true });
    await asked;
    expect([views.at(-1).status, views.at(-1).error.reason]).to.deep.equal(["stopped", "cancel"]);
  });

  it("has a redaction recipe that leaves no tool data, however the run ends", async () => {
    const { log } = await runSample("[redacted]");
    const tools = [makeTool("find", () => "SECRET"), makeTool("pay", undefined, { needsApproval: true })];
    const find = call("find", "c1", { id: "SECRET" });
    for (const ending of ["ok", fail(new Error("boom")), call("pay", "c2", { card: "SECRET" })]) {
      const inner = subAgent("inner", [[find], ["SECRET"]], { tools });
      const outer = subAgent("outer", [[askAgent("inner", "s2")], ["ok"]], { tools: [inner] });
      await log.write(await start([[find, askAgent("outer", "s1")], [ending]], { tools: [...tools, outer] }));
    }
    await log.close();
    expect(readFileSync("runs.ndjson", "utf8"))
      .to.include("approval_required")
      .and.include("tool_progress")
      .and.not.include("SECRET");
  });

  it("has a WebSocket recipe that sends records, and cancels the run when the socket closes", async () => {
    const [held, paid, records, answered] = [gate(), makeTool("paid"), [], deferred()];
    const { answer } = await runSample(
      "socket: WebSocket",
      makeAgent([["a", "b", held.model, call("paid", "c1")]], { tools: [paid] }),
    );
    const server = createServer();
    new WebSocketServer({ server }).on("connection", (socket) => answered.resolve(answer(socket, "hi")));
    const client = new WebSocket(await listen(server)).on("message", (data) =>
      records.push(JSON.parse(data)),
    );
    await until(() => textOf(records) === "ab");
    client.close();
    await Promise.all([held.aborted, answered.promise]);
    expect(paid.runs).to.equal(0);
  });

  it("has a Session recipe that keeps a tool that ran before a failure", async () => {
    const [session, agent] = [
      new MemorySession(),
      makeAgent([[call("pay", "c1")], [fail(new Error("boom"))], ["ok"]], { tools: [makeTool("pay")] }),
    ];
    const { askWith } = await runSample("askWith", agent);
    for (const question of ["one", "two"]) await drain(await askWith(session, question));
    expect(said(await session.getItems())).to.deep.equal([
      "user one",
      "call pay",
      "result ok",
      "user two",
      "assistant ok",
    ]);
  });

  it("has a route and a page that show an answer, a failure and a bad request", async () => {
    const { showAnswer } = await runSample("function showAnswer(url");
    captureConsole();
    const agent = makeAgent([
      ["a", "b"],
      ["c", fail(new Error("boom"))],
    ]);
    const url = `${await listen(createServer((await runSample("text must be a string", agent)).app))}/answer`;
    const shown = [{}, {}, {}];
    for (const [index, text] of ["hi", "hi", 7].entries()) await showAnswer(url, text, shown[index]);
    expect(shown.map(({ textContent }) => textContent)).to.deep.equal([
      "ab",
      "c\nThe run failed.",
      "The server could not answer.",
    ]);
  });

  it("has an onEnd that saves a refund before a failure, but nothing that a guardrail blocked", async () => {
    captureConsole();
    const saved = [];
    const scripts = [[call("refund", "c1")], [fail(new Error("boom"))], ["blocked"]];
    const agent = makeAgent(scripts, { tools: [makeTool("refund")], outputGuardrails: tripwire });
    const { answerAndSave } = await runSample("answerAndSave", agent, {
      saveHistory: (history) => saved.push(history),
    });
    const url = await listen(createServer((_req, res) => answerAndSave([], "hi", res)));
    for (const code of ["run_failed", "guardrail_tripped"])
      expect(await (await fetch(url)).text()).to.include(code);
    expect(saved.map(said)).to.deep.equal([["user hi", "call refund", "result ok"]]);
  });

  it("has an export that keeps the lines before a failure, and a reader that tells the two endings apart", async () => {
    const { answerIn } = await runSample("function answerIn(");
    const { exportRun } = await runSample(
      "function exportRun(",
      makeAgent([["a"], ["b", fail(new Error("boom"))]]),
    );
    await exportRun("good.ndjson");
    expect((await rejection(exportRun("bad.ndjson"))).message).to.equal("boom");
    expect(textOf(parseLines(readFileSync("bad.ndjson")))).to.equal("b");
    expect(await answerIn("good.ndjson")).to.equal("a");
    expect((await rejection(answerIn("bad.ndjson"))).code).to.equal("truncated");
  });

  it("has a page on tools that shows a report, an output and a sub-agent's own call", async () => {
    const { toolLines } = await runSample("function toolLines");
    const { importer, answerWithTools } = await runSample("function answerWithTools");
    const inner = makeAgent([[call("import_rows", "c2")], ["Done."]], { tools: [...importer.tools] });
    importer.tools.push(...(await runSample('toolName: "research"', inner)).desk.tools);
    importer.model = makeAgent([[call("import_rows", "c1")], [askAgent("research", "s1")], ["ok"]]).model;
    const records = parseLines(await (await answerWithTools("hi")).text());
    let view;
    const shown = records.map((record) => {
      view = reduceRun(view, record);
      return toolLines(view.parts);
    });
    expect(shown).to.deep.include(['import_rows: running {"percent":40}']);
    expect(shown.at(-1)).to.deep.equal([
      'import_rows: ok "Imported."',
      'research: ok "Done."',
      '  import_rows: ok "Imported."',
    ]);
  });

  it("has a protocol of one's own", async () => {
    const { textOnly: protocol } = await runSample("textOnly");
    const body = await toSseResponse(await start([["a"]]), { protocol }).text();
    expect(body.match(/^data: .*/gm)).to.deep.equal(['data: {"text":"a"}', "data: [DONE]"]);
  });
});

describe("the manual's chat routes", () => {
  async function serveChat(agent) {
    const { app } = await runSample('code: "signed_out"', agent, {
      userOf: (req) => req.get("user") ?? "me",
    });
    return `${await listen(createServer(app))}/chats/c`;
  }
  const turnsAt = async (url, init) => (await fetch(url, init)).json();

  it("keep each user's chat from the others, and give tools the user", async () => {
    const who = makeTool("who", (_input, { context }) => context.user);
    const url = await serveChat(makeStrictAgent([[call("who", "c1")], ["a"]], { tools: [who] }));
    expect((await lastView(post(url, text("hi")))).parts[0].output).to.equal("me");
    const other = { headers: { user: "other" } };
    expect([await turnsAt(url, other), (await fetch(`${url}/stream`, other)).status]).to.deep.equal([
      [],
      204,
    ]);
    await fetch(url, { ...other, method: "DELETE" });
    expect(await turnsAt(url)).to.have.length(1);
    expect((await lastView(fetch(url, { headers: { user: "" } }))).error).to.deep.equal({
      code: "signed_out",
      message: "Please sign in.",
      status: 401,
    });
  });

  it("let a reloaded page follow the running turn, and stop only the turn that is named", async () => {
    const { reopenChat } = await runSample("function reopenChat");
    const [held, drawn] = [gate(), []];
    const url = await serveChat(makeStrictAgent([["one"], ["a", held.model, "b", gate().model]]));
    await lastView(post(url, text("m1")));
    await (await post(url, text("m2"))).body.cancel();
    const reopened = reopenChat(url, (turns) =>
      drawn.push(turns.map(({ view }) => `${view.parts[0]?.text} ${view.status}`)),
    );
    await until(() => drawn.length > 1);
    held.open();
    await until(() => drawn.at(-1)[1] === "ab running");
    const stop = (id) => turnsAt(`${url}/stream?turnId=${id}`, { method: "DELETE" });
    expect([await stop("m1"), await stop("m2")]).to.deep.equal([false, true]);
    await reopened;
    expect(drawn.at(-1)).to.deep.equal(["one completed", "ab stopped"]);
  });

  it("give a long chat in pages, and delete it", async () => {
    const messages = numbered(22);
    const url = await serveChat(makeStrictAgent(messages.map(() => ["a"])));
    for (const message of messages) await lastView(post(url, text(message)));
    const newest = await turnsAt(url);
    const oldest = await turnsAt(`${url}?before=${newest[0].id}`);
    expect([oldest, newest].map((page) => page.map(({ message }) => message.content))).to.deep.equal([
      messages.slice(0, 2),
      messages.slice(2),
    ]);
    await fetch(url, { method: "DELETE" });
    expect(await turnsAt(url)).to.deep.equal([]);
  });

  it("take the decisions of the page on approvals, also after a reload", async () => {
    const { waitingCalls, decide } = await runSample("function waitingCalls");
    const { cashier } = await runSample("const cashier");
    const refunds = [50, 60].map((dollars) => call("refund", `c${dollars}`, { orderId: "1", dollars }));
    cashier.model = makeStrictAgent([refunds, ["Done."]]).model;
    const url = await serveChat(cashier);
    await lastView(post(url, text("hi")));
    const [{ view: paused }] = await turnsAt(url);
    const decideFirst = async (view, approved) =>
      (await collect(decide(url, view, waitingCalls(view.parts)[0], approved))).at(-1);
    const { parts } = await decideFirst(await decideFirst(paused, true), false);
    expect(parts.map((part) => part.text ?? part.state)).to.deep.equal(["ok", "not_run", "Done."]);
    expect(parts[0].output).to.equal("Refunded $50.");
    expect((await decideFirst(paused, false)).error.code).to.equal("not_awaited");
  });
});
