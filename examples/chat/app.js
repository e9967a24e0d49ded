import { fileURLToPath } from "node:url";
import express from "express";
import { sendNdjson, sendRefusal } from "run-output-stream";
import { createChats } from "run-output-stream/chat";

/** Frequent heartbeats let the page notice a dead connection within seconds. */
const CONNECTION = { heartbeatMs: 2000 };

/** The chat's routes, with `options` for `createChats`. Whoever knows a chat's id may use it: add your own sign-in. */
export function createChatApp(agent, options = {}) {
  const chats = createChats({
    agent,
    storage: new Map(),
    emitAgentUpdates: true,
    emitToolCalls: true,
    emitToolOutputs: true,
    emitToolProgress: true,
    emitReasoning: true,
    emitMessageStarts: true,
    emitCitations: true,
    emitFiles: true,
    ...options,
  });
  const app = express();

  // Keeps out a foreign page whose domain resolves to this machine.
  app.use((req, res, next) =>
    ["127.0.0.1", "localhost"].includes(req.hostname) ? next() : res.sendStatus(403),
  );
  app.use(express.static(fileURLToPath(new URL("public", import.meta.url))));
  app.use(
    "/client",
    express.static(fileURLToPath(new URL(".", import.meta.resolve("run-output-stream/client")))),
  );

  app
    .route("/chats/:id")
    .get(async (req, res) => {
      // The page asks for only the newest turns where that is enough.
      const limit = /^\d+$/.test(req.query.limit) ? Number(req.query.limit) : undefined;
      res.set("Cache-Control", "no-store").json(await chats.turns(req.params.id, { limit }));
    })
    .post(express.json(), async (req, res) =>
      sendNdjson(await chats.send(req.params.id, req.body), res, CONNECTION),
    );
  app
    .route("/chats/:id/stream")
    .get(async (req, res) => sendNdjson(await chats.follow(req.params.id, req.query), res, CONNECTION))
    .delete(async (req, res) => res.json(await chats.cancel(req.params.id, { turnId: req.query.turnId })));

  return app.use(sendRefusal);
}
