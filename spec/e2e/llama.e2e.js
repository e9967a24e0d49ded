import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { Agent, OpenAIProvider, tool } from "@openai/agents";
import { expect } from "chai";
import OpenAI from "openai";
import { createChats } from "run-output-stream/chat";
import { z } from "zod";
import { parseArguments } from "../support/history-rules.js";
import { collect, until } from "../support/observe.js";
import { node } from "../support/process.js";
import { defer, freePort, root, tempPath } from "../support/resources.js";

const [CHATS, TURNS] = [20, 5];
const folder = join(root, "spec/support/tiny-model");

/** Starts llama.cpp's server on a model with random weights, for the current test, and returns its URL. */
async function startLlama(contextLength) {
  const [weights, port] = [tempPath("tiny.gguf"), await freePort()];
  expect((await node([join(folder, "tiny-gguf.mjs"), weights])).code).to.equal(0);
  const server = spawn(
    process.env.LLAMA_SERVER ?? "llama-server",
    ["-m", weights, "--jinja", "--chat-template-file", join(folder, "chat.jinja")].concat(
      `--host 127.0.0.1 --port ${port} -c ${contextLength} -np 1 -t 1 -n 300 --no-webui`.split(" "),
    ),
    { stdio: "ignore" },
  );
  await once(server, "spawn");
  const exited = once(server, "exit");
  defer(() => server.kill("SIGKILL") && exited);
  const url = `http://127.0.0.1:${port}`;
  await until(() =>
    fetch(`${url}/health`).then(
      ({ ok }) => ok,
      () => false,
    ),
  );
  return `${url}/v1`;
}

/** Returns a help desk on the server. `seen` has the status of every request, and counts what happened. */
async function openDesk(useResponses, contextLength = 32_768, modelSettings = {}) {
  const seen = { statuses: [], toolRuns: 0, approvals: 0, cutCalls: new Set() };
  const openAIClient = new OpenAI({
    ...{ apiKey: "test", baseURL: await startLlama(contextLength), maxRetries: 0 },
    // The server closes a connection after a stream without saying so, and a retry would hide a 500.
    defaultHeaders: { connection: "close" },
    async fetch(url, init) {
      // The seed makes the model's nonsense the same on every run.
      const body = JSON.stringify({ ...JSON.parse(init.body), seed: seen.statuses.length });
      const response = await fetch(url, { ...init, body });
      seen.statuses.push(response.status);
      return response;
    },
  });
  const parameters = z.object({ order: z.enum(["1042", "1043"]) });
  const execute = ({ order }) => `Order ${order} is done (${++seen.toolRuns}).`;
  const agent = new Agent({
    name: "Desk",
    modelSettings,
    model: await new OpenAIProvider({ openAIClient, useResponses }).getModel("tiny"),
    tools: [
      tool({ name: "look_up", description: "Finds an order.", parameters, execute }),
      tool({ name: "refund", description: "Refunds an order.", parameters, execute, needsApproval: true }),
    ],
  });
  const errors = [];
  const chats = createChats({
    ...{ agent, storage: new Map(), onError: (error) => void errors.push(error) },
    onEnd({ history }) {
      for (const { type, callId, arguments: text } of history)
        if (type === "function_call" && !parseArguments(text)) seen.cutCalls.add(callId);
    },
  });
  let count = 0;

  /** Plays a turn to its end, rejecting every third approval. Resolves with "completed" or an error's code. */
  async function play(chatId, content) {
    let request = { message: { id: `m${++count}`, content } };
    for (;;) {
      const last = (await collect(await chats.send(chatId, request, { maxTurns: 50 }))).at(-1);
      if (!last.interruptions?.length) return last.error?.code ?? last.type;
      const decide = ({ approvalId }) => ({ approvalId, approved: ++seen.approvals % 3 > 0 });
      request = { decisions: last.interruptions.map(decide) };
    }
  }
  return { seen, errors, play, chats };
}

const tally = (values) =>
  Object.fromEntries(
    [...new Set(values)].map((value) => [value, values.filter((each) => each === value).length]),
  );

for (const [api, useResponses] of [
  ["Chat Completions", false],
  ["Responses", true],
]) {
  describe(`chats on llama.cpp's server, through ${api}`, function () {
    this.timeout(600_000);

    it(`play ${CHATS * TURNS} turns with tools and approvals, and no request is refused`, async () => {
      const { seen, errors, play } = await openDesk(useResponses);
      const endings = [];
      for (let turn = 0; turn < CHATS * TURNS; turn++)
        endings.push(await play(`chat ${Math.floor(turn / TURNS)}`, `Where is order ${turn}?`));
      console.log(
        JSON.stringify({
          ...seen,
          cutCalls: seen.cutCalls.size,
          statuses: tally(seen.statuses),
          endings: tally(endings),
        }),
      );
      expect(tally(seen.statuses)).to.have.all.keys("200");
      expect(tally(endings), errors.join("\n")).to.have.all.keys("completed");
      expect([seen.toolRuns, seen.approvals]).not.to.include(0);
    });

    it("go on after a paste that is too long", async () => {
      const { play } = await openDesk(useResponses);
      const endings = [
        await play("c", "Hello."),
        await play("c", "x".repeat(50_000)),
        await play("c", "Hello?"),
      ];
      expect(endings).to.deep.equal(["completed", "request_rejected", "completed"]);
    });

    it("go on after an image, which the server answers with 500", async () => {
      const { seen, play, chats } = await openDesk(useResponses);
      await play("c", [{ type: "input_image", image: "data:image/png;base64,AAAA" }]);
      for (const content of ["Hello?", "Anyone?", "Well?"])
        expect(await play("c", content)).to.equal("completed");
      expect(tally(seen.statuses)[500]).to.equal(3);
      expect((await chats.turns("c")).map(({ leftOut }) => leftOut)).to.deep.equal([
        true,
        ...Array(3).fill(undefined),
      ]);
    });

    it("go on past the model's context with no setting, and mark the oldest turns", async () => {
      const { seen, errors, play, chats } = await openDesk(useResponses, 4096, {
        toolChoice: "none",
        maxTokens: 20,
      });
      const endings = [];
      for (let turn = 0; turn < 30; turn++)
        endings.push(await play("c", `Order ${turn}: ${"where? ".repeat(50)}`));
      console.log(JSON.stringify({ statuses: tally(seen.statuses), endings: tally(endings) }));
      expect(tally(endings), errors.join("\n")).to.have.all.keys("completed");
      expect(tally(seen.statuses)).to.have.all.keys("200", "400");
      const marks = (await chats.turns("c")).map(({ leftOut }) => (leftOut ? "-" : "+"));
      expect(marks.join("")).to.match(/^-{10,}\+{3,}$/);
    });
  });
}
