import "reflect-metadata";
import { AsyncLocalStorage } from "node:async_hooks";
import http from "node:http";
import { join } from "node:path";
import { Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Controller, HttpCode, Module, Post, Res } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import { expect } from "chai";
import {
  createNdjsonTransform,
  sendNdjson,
  sendSse,
  toRunOutputEvents,
  toRunOutputReadable,
} from "run-output-stream";
import { runSample, scratch, writeSample } from "../support/manual.js";
import { drain, expectStopped, parseRecords, textOf, until } from "../support/observe.js";
import { node } from "../support/process.js";
import { listen } from "../support/resources.js";
import {
  call,
  fail,
  gate,
  heldInTool,
  makeAgent,
  makeTool,
  nextTurn,
  start,
  stream,
} from "../support/script.js";
import { gather, request } from "../support/servers.js";

describe("a route of NestJS", () => {
  /** Serves a controller whose method has `@Post()`, the other decorators, and the parameter `@Res()`. */
  async function serveNest(result, decorators = []) {
    class Answers {
      async answer(res) {
        await sendNdjson(result, res);
      }
    }
    const method = Object.getOwnPropertyDescriptor(Answers.prototype, "answer");
    Res()(Answers.prototype, "answer", 0);
    for (const decorate of [Post(), ...decorators]) decorate(Answers.prototype, "answer", method);
    Controller()(Answers);
    class App {}
    Module({ controllers: [Answers] })(App);
    const app = await NestFactory.create(App, { logger: false, abortOnError: false });
    await app.init();
    return request(await listen(app.getHttpServer()));
  }

  it("streams each line, and cancels the run when its client leaves", async () => {
    const setup = heldInTool();
    const result = await stream(setup.agent);
    const { answer, leave } = await serveNest(result);
    const { status, body } = await answer;
    const received = gather(body);
    await Promise.all([until(() => received.text().includes("working")), setup.held.reached]);
    leave();
    await expectStopped(setup, result);
    expect(status).to.equal(201);
  });

  it("sends a whole run, with status 200 where HttpCode says so", async () => {
    const { status, body } = await (await serveNest(await start([["a", "b"]]), [HttpCode(200)])).answer;
    expect([status, textOf(parseRecords(await gather(body).ended))]).to.deep.equal([200, "ab"]);
  });
});

describe("an AsyncLocalStorage, with two requests at once", () => {
  const storage = new AsyncLocalStorage();
  const ways = {
    "a sender": (result, res, { note, ...options }) => sendNdjson(result, res, options),
    "a protocol"(result, res, { note, ...options }) {
      const protocol = { start: () => () => note("stage") };
      return sendSse(result, res, { ...options, protocol });
    },
    "a pipeline"(result, res, { note, map, ...options }) {
      const transform = (chunk, _encoding, done) => {
        note("stage");
        done(null, chunk);
      };
      const events = toRunOutputReadable(result, options);
      return pipeline(events, createNdjsonTransform({ map }), new Transform({ transform }), res).catch(
        () => {},
      );
    },
  };

  for (const [name, send] of Object.entries(ways)) {
    it(`keeps each one's store in the user's code, with ${name}`, async () => {
      const [seen, held, sent] = [new Set(), gate(), []];
      async function answer(user, res) {
        const note = (place) => void seen.add(`${user} ${place} sees ${storage.getStore()}`);
        // The two runs speak in the same turns. Then one fails, and the other's client leaves.
        const last = user === "/a" ? fail(new Error("boom")) : gate().model;
        const scripts = [[held.model, "a", nextTurn, "b", nextTurn, call("f", "c1")], [last]];
        const result = await start(scripts, { tools: [makeTool("f", () => note("tool"))] });
        const map = (record) => note("map") ?? record;
        await send(result, res, { note, map, onEnd: () => note("onEnd"), onError: () => note("onError") });
      }
      const url = await listen(
        http.createServer((req, res) => sent.push(storage.run(req.url, answer, req.url, res))),
      );
      const clients = [request(`${url}/a`), request(`${url}/b`)];
      for (const { answer } of clients) drain((await answer).body);
      held.open();
      const has = (text) => [...seen].some((each) => each.startsWith(text));
      await until(() => has("/b tool")).then(clients[1].leave);
      await Promise.all([...sent, until(() => has("/a onEnd") && has("/b onEnd"))]);

      const places = ["tool", "map", "onEnd", ...(name === "a sender" ? [] : ["stage"])];
      const expected = ["/a", "/b"].flatMap((user) => places.map((place) => `${user} ${place} sees ${user}`));
      expect([...seen]).to.have.members([...expected, "/a onError sees /a"]);
    });
  }
});

describe("a timeout", () => {
  it("ends a sender's body on run_aborted with the reason timeout, as the manual's sample has it", async () => {
    const { answerWithin } = await runSample("function answerWithin", makeAgent([[gate().model]]));
    const { body } = await request(await listen(http.createServer((_req, res) => answerWithin(5, res))))
      .answer;
    expect(parseRecords(await gather(body).ended).at(-1).error).to.include({
      code: "run_aborted",
      reason: "timeout",
    });
  });

  it("fails the loop and the Readable with an AbortError whose cause is the TimeoutError", async () => {
    for (const read of [toRunOutputEvents, toRunOutputReadable]) {
      const result = await start([[gate().model]]);
      const { error } = await drain(read(result, { signal: AbortSignal.timeout(5) }));
      expect([error.name, error.cause.name, result.cancelled]).to.deep.equal([
        "AbortError",
        "TimeoutError",
        true,
      ]);
    }
  });
});

describe("the sample on testing a route", () => {
  it("passes its two tests", async () => {
    const folder = scratch();
    writeSample("function lastViewWith", folder);
    const { code, stdout } = await node(["--test-reporter=tap", join(folder, "sample.js")]);
    expect([code, stdout.match(/^# pass \d+/m)?.[0]], stdout).to.deep.equal([0, "# pass 2"]);
  });
});
