import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect } from "chai";
import fc from "fast-check";
import { readRuns } from "run-output-stream";
import { sampleWith } from "../support/manual.js";
import { collect } from "../support/observe.js";
import { execute, launch } from "../support/process.js";
import { response } from "../support/provider.js";
import { listen, root, tempPath } from "../support/resources.js";

const HANDOFF = { type: "function_call", id: "f", call_id: "h", name: "transfer_to_Orders", arguments: "{}" };

/** What the provider counts for the two requests of the prompt that is this number. */
const tokensFor = (prompt) => [100 + Number(prompt), 1000 + 7 * Number(prompt)];

/**
 * Serves the real client. Each run hands off and then answers. `intercept({ prompt, step, res, events })` may
 * answer in its place, and then returns true.
 */
async function startBatch(prompts, intercept = () => false) {
  const cwd = tempPath();
  writeFileSync(join(cwd, "prompts.txt"), prompts);
  const server = createServer(async (req, res) => {
    // A killed client can leave half a request.
    const body = await json(req).catch(() => undefined);
    if (!body) return;
    const prompt = body.input[0].content;
    const step = body.input.length === 1 ? 0 : 1;
    const events = response(step === 0 ? HANDOFF : `Answer ${prompt}`);
    const tokens = tokensFor(prompt)[step] || 1;
    events.at(-1).response.usage = { input_tokens: tokens - 1, output_tokens: 1, total_tokens: tokens };
    if (!intercept({ prompt, step, res, events })) send(res, events).end();
  });
  const env = { OPENAI_API_KEY: "test", OPENAI_BASE_URL: await listen(server) };
  const args = [join(root, "examples/batch.js"), "prompts.txt", "--live"];
  return {
    cwd,
    start: (...more) => launch(process.execPath, [...args, ...more], { cwd, env }),
    rows: () => collect(readRuns(join(cwd, "batch.ndjson"), { onInvalidLine() {} })),
  };
}

function send(res, events) {
  res.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of events) res.write(`data: ${JSON.stringify(event)}\n\n`);
  return res;
}

/** Returns the numbers in one row of the closing table. */
const tableRow = (stdout, status) =>
  stdout
    .split("\n")
    .find((line) => line.includes(status))
    .match(/\d+/g)
    .map(Number);

const withStatus = (rows, wanted) => rows.filter(({ status }) => status === wanted);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

describe("examples/batch.js", () => {
  it("answers each prompt once, and counts its tokens, although it is killed again and again", async () => {
    const prompts = Array.from({ length: 90 }, (_, index) => String(index));
    const signals = ["SIGINT", "SIGKILL", "SIGTERM", "SIGKILL"];
    const moment = fc.record({
      answers: fc.integer({ min: 0, max: 12 }),
      eventsSent: fc.integer({ min: 0, max: 2 }),
    });
    const seed = Number(process.env.PROPERTY_SEED ?? 1);
    const moments = fc.sample(moment, { seed, numRuns: signals.length });
    let onAnswer;
    const batch = await startBatch(
      prompts.join("\n"),
      (request) => request.step === 1 && onAnswer?.(request),
    );

    for (const [index, signal] of signals.entries()) {
      const { child, ended } = batch.start("--concurrency", "4");
      let { answers, eventsSent } = moments[index];
      let victim;
      // One run is held in its second request, so it is sure to be in flight. The others are wherever they are.
      onAnswer = ({ prompt, res, events }) => {
        if (answers-- !== 0) return false;
        victim = prompt;
        send(res, events.slice(0, eventsSent));
        return child.kill(signal);
      };
      const { code } = await ended;
      expect(code).to.equal({ SIGINT: 130, SIGTERM: 143, SIGKILL: "SIGKILL" }[signal]);
      if (signal === "SIGKILL") continue;
      const ofVictim = withStatus(await batch.rows(), "aborted").findLast(
        ({ meta }) => meta.prompt === victim,
      );
      expect(ofVictim).to.include({ errorCode: "run_aborted", totalTokens: tokensFor(victim)[0] });
      if (index > 0) continue;
      expect(withStatus(await batch.rows(), "unfinished")).to.deep.equal([]);
      expect(withStatus(await batch.rows(), "aborted")).to.have.length.within(1, 4);
    }

    onAnswer = undefined;
    const { code, stdout } = await batch.start("--concurrency", "16").ended;
    const rows = await batch.rows();
    expect(code).to.equal(0);
    expect(
      withStatus(rows, "completed").map((row) => [row.finalOutput, row.totalTokens]),
    ).to.have.deep.members(prompts.map((prompt) => [`Answer ${prompt}`, sum(tokensFor(prompt))]));
    for (const { meta, totalTokens } of withStatus(rows, "aborted")) {
      const [first, second] = tokensFor(meta.prompt);
      expect(totalTokens).to.be.oneOf([0, first, first + second]);
    }
    expect(withStatus(rows, "failed")).to.deep.equal([]);
    expect(tableRow(stdout, "completed").slice(0, 2)).to.deep.equal([
      90,
      sum(rows.map((row) => row.totalTokens)),
    ]);
  }).timeout(120_000);

  it("tries again what may pass, and the other failures only when it is told to", async () => {
    let statuses = { 1: 503, 2: 401 };
    let asked = [];
    const batch = await startBatch("0\n1\n2\n", ({ prompt, step, res }) => {
      if (step === 0) asked.push(prompt);
      if (!statuses[prompt]) return false;
      const headers = { "content-type": "application/json", "x-should-retry": "false" };
      return res.writeHead(statuses[prompt], headers).end('{"error":{"message":"Not now."}}');
    });
    const first = await batch.start().ended;
    expect([first.code, tableRow(first.stdout, "failed")[0]]).to.deep.equal([1, 2]);
    expect(first.stderr)
      .to.include("Not now.")
      .and.include("next start will run: 1")
      .and.include("--retry-failed will run: 1");

    statuses = {};
    asked = [];
    expect([(await batch.start().ended).code, asked]).to.deep.equal([1, ["1"]]);
    expect([(await batch.start("--retry-failed").ended).code, asked]).to.deep.equal([0, ["1", "2"]]);
  }).timeout(120_000);

  it("has as many runs going as it may, and no more", async () => {
    const held = [];
    const batch = await startBatch("0\n1\n2\n3\n4\n5\n", ({ step, res, events }) => {
      if (step === 1) return false;
      held.push(() => send(res, events).end());
      if (held.length === 3) for (const release of held.splice(0)) release();
      return true;
    });
    await batch.start("--concurrency", "3").ended;
    let [going, most] = [0, 0];
    for (const [, type] of readFileSync(join(batch.cwd, "batch.ndjson"), "utf8").matchAll(
      /^{"type":"(started|completed)"/gm,
    )) {
      going += type === "started" ? 1 : -1;
      most = Math.max(most, going);
    }
    expect([going, most]).to.deep.equal([0, 3]);
  });

  it("reads a file as Windows saves it, and after an edit runs only the new lines, a repeated one too", async () => {
    const batch = await startBatch("\ufeff1\r\n\r\n 2 \r\n");
    await batch.start().ended;
    writeFileSync(join(batch.cwd, "prompts.txt"), "3\n2\n1\n2");
    await batch.start().ended;
    const lines = (await batch.rows()).map(({ meta }) => `${meta.line}: ${meta.prompt}`);
    expect(lines).to.have.members(["1: 1", "3: 2", "1: 3", "4: 2"]);
  });

  it("refuses prompts that are not UTF-8, before it runs any", async () => {
    for (const bytes of [Buffer.from("café", "latin1"), Buffer.from("1\n2", "utf16le")]) {
      const batch = await startBatch(bytes, () => expect.fail("a request was made"));
      const { code, stderr } = await batch.start().ended;
      expect([code, stderr]).to.deep.equal([1, "prompts.txt is not UTF-8 text. Save it as UTF-8.\n"]);
    }
  });

  it("prints its usage for --help", async () => {
    const { code, stdout, stderr } = await launch(process.execPath, ["examples/batch.js", "--help"]).ended;
    expect([code, stderr]).to.deep.equal([0, ""]);
    expect(stdout).to.include("Usage").and.include("--retry-failed");
  });

  it("shows its progress on a terminal", async function () {
    // The `script` of util-linux gives a command a terminal.
    if ((await execute("script", ["--version"])).code !== 0) this.skip();
    const cwd = tempPath();
    writeFileSync(join(cwd, "prompts.txt"), "a\nb\n");
    const env = { NODE: process.execPath, BATCH: join(root, "examples/batch.js") };
    const { stdout } = await launch("script", ["-qec", '"$NODE" "$BATCH" prompts.txt', "/dev/null"], {
      cwd,
      env,
    }).ended;
    expect(stdout).to.include("\r1 of 2 prompts\r2 of 2 prompts");
  });

  it("runs the manual's command with no key", async () => {
    const command = `${sampleWith("node examples/batch.js").trim()} --log "$0"`;
    const env = { OPENAI_API_KEY: "" };
    const { code, stdout, stderr } = await execute("sh", ["-c", command, tempPath("batch.ndjson")], { env });
    const counts = ["completed", "paused", "failed"].map((status) => tableRow(stdout, status)[0]);
    expect([code, counts]).to.deep.equal([1, [4, 1, 1]]);
    expect(stderr).to.include("The scripted model failed").and.not.include("\r");
  });
});
