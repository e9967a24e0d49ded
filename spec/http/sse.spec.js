import { text } from "node:stream/consumers";
import { expect } from "chai";
import { createParser } from "eventsource-parser";
import { toSseResponse } from "run-output-stream";
import { readRunOutput } from "run-output-stream/client";
import { ALL, collect, drain, sent, until } from "../support/observe.js";
import { call, gate, heldInTool, makeTool, start, stream } from "../support/script.js";
import { frameworks, gather, serve } from "../support/servers.js";

const begin = (...more) =>
  start([[call("f", "c1")], ["a\n\ndata: x\r", ...more, "é\u2028😀 "]], { tools: [makeTool("f")] });

async function* chunks(...parts) {
  yield* parts;
}

describe("server-sent events", () => {
  for (const framework of Object.keys(frameworks)) {
    it(`are the NDJSON records, numbered from 1 between comments, on ${framework}`, async () => {
      const held = gate();
      const { headers, body } = await (
        await serve(framework, () => begin(held.model), { ...ALL, sse: true, heartbeatMs: 5 })
      )().answer;
      expect(headers).to.include({
        "content-type": "text/event-stream; charset=utf-8",
        "x-accel-buffering": "no",
      });
      const received = gather(body);
      await until(() => received.text().includes(": heartbeat\n\n"));
      held.open();
      const events = [];
      createParser({ onEvent: (event) => events.push(event), onError: expect.fail }).feed(
        await received.ended,
      );
      const expected = (await sent(begin(), ALL)).map((record, index) => [`${index + 1}`, undefined, record]);
      expect(events.map(({ id, event, data }) => [id, event, JSON.parse(data)])).to.deep.equal(expected);
    });

    it(`answer a reconnect with 204 and cancel its fresh run, on ${framework}`, async () => {
      const result = await stream(heldInTool().agent);
      const send = await serve(framework, () => result, { sse: true, continueOnDisconnect: true });
      const { status, body } = await send("GET", { "last-event-id": "3" }).answer;
      expect([status, await text(body), result.cancelled]).to.deep.equal([204, "", true]);
    });
  }

  describe("through readRunOutput", () => {
    let [clean, records] = [];
    before(async () => {
      [clean, records] = [await toSseResponse(await begin(), ALL).text(), await sent(begin(), ALL)];
    });

    const variants = {
      "nothing changed": (sse) => sse,
      "a BOM and CRLF": (sse) => `\ufeff${sse.replaceAll("\n", "\r\n")}`,
      "a proxy's comments and fields": (sse) =>
        `:ok\n\nretry: 5\n\n${sse.replaceAll("data: {", "event: message\ndata:{")}`,
      "data on several lines": (sse) => sse.replaceAll('data: {"type"', 'data: {\ndata: "type"'),
      "no last blank line": (sse) => sse.slice(0, -1),
      "no last newline": (sse) => sse.trimEnd(),
    };
    for (const [name, change] of Object.entries(variants)) {
      it(`read the same with ${name}`, async () => {
        expect(await collect(readRunOutput(chunks(change(clean))))).to.deep.equal(records);
      });
    }

    it("are truncated at every offset", async () => {
      const bytes = Buffer.from(`: heartbeat\n\n${clean}`);
      for (const start of [0, 13]) {
        for (let end = start; end < bytes.length - 2; end++) {
          const { events, error } = await drain(readRunOutput(chunks(bytes.subarray(start, end))));
          expect(error?.code, `offset ${end}`).to.equal("truncated");
          expect(events).to.deep.equal(records.slice(0, events.length));
        }
      }
    });

    it("are refused when an event is not a record, or grows past the limit", async () => {
      expect((await drain(readRunOutput(chunks("data: [DONE]\n\n")))).error.code).to.equal("invalid_line");
      const endless = chunks("data: 12345\n".repeat(10));
      expect((await drain(readRunOutput(endless, { maxLineLength: 20 }))).error.code).to.equal(
        "line_too_long",
      );
    });
  });
});
