import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip } from "node:zlib";
import { expect } from "chai";
import Fastify from "fastify";
import Koa from "koa";
import { createNdjsonTransform, toRunOutputReadable } from "run-output-stream";
import { drain, expectStopped, parseLines, textOf, until } from "../support/observe.js";
import { listen } from "../support/resources.js";
import { deferred, fail, heldInTool, numbered, start, stream } from "../support/script.js";
import { request } from "../support/servers.js";
import { closed, eventStages, gunzipPart, speedUpClock } from "./stages.js";

const boom = new Error("SECRET");

/** Each answers with the stream from `makeBody`, which the framework pipes only after `pause(res)`. */
const frameworks = {
  async "Fastify with an async onSend hook"(makeBody, pause) {
    const app = Fastify();
    app.addHook("onSend", (_request, reply, payload) => pause(reply.raw).then(() => payload));
    await app.post("/", async (_request, reply) => reply.send(await makeBody())).ready();
    return app.server;
  },
  "Koa with middleware that awaits after next()"(makeBody, pause) {
    const app = new Koa().on("error", () => {});
    app.use((context, next) => next().then(() => pause(context.res)));
    app.use(async (context) => {
      context.body = await makeBody();
    });
    return http.createServer(app.callback());
  },
};

const bodies = {
  "the Transform": [(events) => events.pipe(createNdjsonTransform()), (bytes) => bytes],
  "a stage on each side": [
    (events) => events.pipe(eventStages.slow()).pipe(createNdjsonTransform()).pipe(createGzip()),
    gunzipPart,
  ],
};

for (const [framework, makeServer] of Object.entries(frameworks)) {
  const serve = async (makeBody, pause) => request(await listen(await makeServer(makeBody, pause)));

  for (const [name, [toBody, decode]] of Object.entries(bodies)) {
    describe(`${framework}, given ${name}`, () => {
      for (const [ending, script] of Object.entries({
        completes: numbered(100),
        "fails at once": [fail(boom)],
        "fails before the stream is piped": [...numbered(100), fail(boom)],
      })) {
        it(`sends every line of a run that ${ending}, and ends the body only for success`, async () => {
          const result = await start([script]);
          const given = toBody(toRunOutputReadable(result));
          const pause = () => result.completed.catch(() => {}).then(() => sleep(20));
          const { status, body } = await (await serve(() => given, pause)).answer;
          const { events, error } = await drain(body);
          expect([status, textOf(parseLines(decode(Buffer.concat(events)))), Boolean(error)]).to.deep.equal([
            200,
            script.filter((step) => typeof step === "string").join(""),
            ending !== "completes",
          ]);
        });
      }

      for (const when of ["before", "after"]) {
        it(`cancels the run when the client leaves ${when} the stream is piped`, async () => {
          const [setup, paused, ended] = [heldInTool(), deferred(), deferred()];
          const result = await stream(setup.agent);
          const { answer, leave } = await serve(
            () => toBody(toRunOutputReadable(result, { onEnd: ended.resolve })),
            async (res) => paused.resolve() ?? (when === "before" && closed(res)),
          );
          await Promise.all([setup.held.reached, when === "before" ? paused.promise : answer]);
          leave();
          await expectStopped(setup, result);
          expect((await ended.promise).status).to.equal("disconnected");
        });
      }
    });
  }

  it(`${framework} never sends the message of an error that came before it piped the stream`, async () => {
    speedUpClock();
    const lines = toRunOutputReadable(await start([[fail(boom)]])).pipe(createNdjsonTransform());
    lines.on("error", () => {});
    const { answer } = await serve(
      () => lines,
      () => until(() => lines.closed),
    );
    const { events, error } = await drain((await answer).body);
    expect([events, error.code]).to.deep.equal([[], "ECONNRESET"]);
  });
}
