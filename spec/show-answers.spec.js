import { readFileSync } from "node:fs";
import { expect } from "chai";
import { toNdjsonResponse } from "run-output-stream";
import { browserTool } from "run-output-stream/chat";
import { z } from "zod";
import { runSample, sampleWith } from "./support/manual.js";
import { ofType, parseRecords, rejection } from "./support/observe.js";
import { response, startProvider } from "./support/provider.js";
import { captureConsole } from "./support/resources.js";
import { call, fail, makeAgent, makeTool, start } from "./support/script.js";

describe("the page on files", () => {
  const image = {
    type: "image_generation_call",
    id: "ig",
    status: "completed",
    output_format: "png",
    result: "AQID",
  };

  it("has a server and a page that show a generated image", async () => {
    const provider = await startProvider([response(image, "Here.")]);
    const { artist, draw } = await runSample("imageGenerationTool()");
    const { showImages } = await runSample("function showImages");
    artist.model = provider.responses;
    const shown = [];
    await showImages(await draw("A cat."), (urls) => shown.push(urls));
    expect(provider.requests[0].body.tools[0].type).to.equal("image_generation");
    expect(shown.at(-1)).to.deep.equal(["data:image/png;base64,AQID"]);
  });

  it("has a map that saves each file and sends its URL", async () => {
    const { responses: model } = await startProvider([response(image, "Here.")]);
    const sample = await runSample('mkdirSync("pictures"', makeAgent([], { model }));
    const [{ url }] = ofType(parseRecords(await sample.response.text()), "file");
    expect([...readFileSync(`.${url}`)]).to.deep.equal([1, 2, 3]);
  });
});

describe("the page on structured output", () => {
  const outputType = z.object({
    title: z.string(),
    steps: z.array(z.string()),
    sizes: z.array(z.object({ grams: z.number() })).optional(),
  });

  /** Returns each different value that the page is given, as JSON, and how it ended. */
  async function play(scripts) {
    const agent = makeAgent(scripts, { outputType, tools: [makeTool("look")] });
    const { showAsItStreams } = await runSample("function showAsItStreams");
    const { answerWithRecipe } = await runSample("function answerWithRecipe", agent);
    const values = [];
    const done = showAsItStreams(await answerWithRecipe(), (value) => values.push(value));
    await done.catch(() => {});
    return { done, shown: [...new Set(values.map((value) => JSON.stringify(value)))] };
  }

  it("shows the values that it lists, after a sentence and a tool call", async () => {
    const { done, shown } = await play([
      ["Let me ", "look.", call("look", "c1")],
      ['{"title":"Pea', ' soup","steps":["Bo', 'il"]}'],
    ]);
    await done;
    expect(shown).to.deep.equal(sampleWith('{"title":"Pea"}').trim().split("\n"));
  });

  it("shows only beginnings of the answer, wherever the text is cut", async () => {
    const json = JSON.stringify({
      title: 'A "hot" 🍲',
      steps: ["One", "Two"],
      sizes: [{ grams: 250 }, { grams: 500 }],
    });
    const { shown } = await play([json.split("")]);
    expect(shown.length).to.be.above(20);
    expect(shown.at(-1)).to.equal(json);
    for (const value of shown) expect(json.startsWith(value.replace(/"?[\]}]+$/, "")), value).to.equal(true);
  });

  it("withdraws what it has shown when the run fails", async () => {
    captureConsole();
    const { done, shown } = await play([['{"title":"Pea', fail(new Error("down"))]]);
    expect(shown).to.deep.equal(['{"title":"Pea"}', undefined]);
    expect((await rejection(done)).code).to.equal("run_failed");
  });
});

describe("the page on the wire format", () => {
  it("shows the line that a browser call really gives", async () => {
    const tools = [browserTool({ name: "locate", description: "Finds the user.", parameters: z.object({}) })];
    const line = await toNdjsonResponse(
      await start([[call("locate", "c1")]], { name: "Guide", tools }),
    ).text();
    expect(line).to.equal(sampleWith('"lastAgent":{"name":"Guide"}'));
  });
});
