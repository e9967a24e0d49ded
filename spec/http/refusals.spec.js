import { createServer } from "node:http";
import { expect } from "chai";
import express from "express";
import { createRunStore, sendRefusal, toRefusalResponse } from "run-output-stream";
import { readUiMessageRequest } from "run-output-stream/ai-sdk";
import { drain, rejection } from "../support/observe.js";
import { captureConsole, listen } from "../support/resources.js";
import { fail } from "../support/script.js";

const MASKED = [500, "server_error", "Something went wrong on the server."];
const error = (message, fields) => Object.assign(new Error(message), fields);

async function read(response) {
  const { status, headers } = response;
  expect([headers.get("content-type"), headers.get("x-content-type-options")]).to.deep.equal([
    "text/plain; charset=utf-8",
    "nosniff",
  ]);
  return [status, headers.get("refusal-code"), await response.text()];
}

const ways = {
  "Express's error middleware": async (thrown) =>
    fetch(await listen(createServer(express().get("/", fail(thrown)).use(sendRefusal)))),
  "a Node response": async (thrown) =>
    fetch(await listen(createServer((req, res) => sendRefusal(thrown, req, res)))),
  "a web Response": async (thrown) => toRefusalResponse(thrown),
};

for (const [name, answer] of Object.entries(ways)) {
  describe(`a refusal through ${name}`, () => {
    it("is a sentence with its status and its code, and is not printed", async () => {
      const printed = captureConsole();
      const cases = [
        [await rejection((async () => readUiMessageRequest())()), 400, "invalid_request"],
        [await rejection(createRunStore().follow("r", { after: "<b>é" })), 400, "invalid_request"],
        [error("Sign in.", { status: 401, expose: true, code: "signed_out" }), 401, "signed_out"],
        [error("Too much.", { status: 413, expose: true, code: "a\r\nb" }), 413, "too_large"],
      ];
      for (const [thrown, status, code] of cases)
        expect(await read(await answer(thrown))).to.deep.equal([status, code, thrown.message]);
      expect(printed).to.deep.equal([]);
    });

    it("says nothing of any other error, which is printed on the server", async () => {
      const printed = captureConsole();
      const others = [
        error("SECRET"),
        error("SECRET", { status: 401, code: "invalid_api_key" }),
        ...[200, 600, "400"].map((status) => error("SECRET", { status, expose: true })),
      ];
      for (const thrown of [...others, "SECRET"])
        expect(await read(await answer(thrown))).to.deep.equal(MASKED);
      expect(printed.filter((line) => line.includes("SECRET"))).to.have.length(others.length);
    });
  });
}

describe("sendRefusal", () => {
  it("restates what express.json() refuses", async () => {
    const url = await listen(
      createServer(
        express()
          .use(express.json({ limit: 20 }))
          .use(sendRefusal),
      ),
    );
    const post = async (body, type = "application/json") =>
      read(await fetch(url, { method: "POST", headers: { "content-type": type }, body }));
    expect([await post("{<b>"), await post(JSON.stringify(["a".repeat(20)]))]).to.deep.equal([
      [400, "invalid_request", "The request is not valid JSON."],
      [413, "too_large", "The request is too large."],
    ]);
    expect((await post("{}", "application/json; charset=x")).slice(0, 2)).to.deep.equal([
      415,
      "invalid_request",
    ]);
  });

  it("breaks a body that has begun, and leaves one that has ended whole", async () => {
    const printed = captureConsole();
    const whole = "a".repeat(2e7);
    let breakOff;
    const url = await listen(
      createServer((req, res) => {
        breakOff = () => sendRefusal(error("late"), req, res);
        if (req.url === "/") res.write("a");
        else res.end(whole);
      }),
    );
    const begun = await fetch(url);
    breakOff();
    expect((await drain(begun.body)).error).to.be.instanceOf(TypeError);
    const ended = await fetch(`${url}/ended`);
    breakOff();
    expect([(await ended.text()).length, printed.length]).to.deep.equal([whole.length, 2]);
  });
});
