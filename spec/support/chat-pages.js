// A chat behind every route that a page needs, and the real clients as the manual sets them up.
import { createServer } from "node:http";
import { transformSync } from "esbuild";
import express from "express";
import { sendRefusal, sendSse } from "run-output-stream";
import { agUi, readAgUiRequest } from "run-output-stream/ag-ui";
import { readUiMessageRequest, toUiMessages, uiMessages } from "run-output-stream/ai-sdk";
import { openChats } from "./chats.js";
import { openAgUi, openUseChat } from "./front-ends.js";
import { sampleWith } from "./manual.js";
import { until } from "./observe.js";
import { listen } from "./resources.js";

/** Returns the manual's `loadChatOptions` and `stopAnswer`, on this version of `ai`. */
function manualsPage(ai) {
  const { code } = transformSync(sampleWith("function loadChatOptions"), { loader: "ts", format: "cjs" });
  const module = {};
  new Function("module", "require", code)(module, () => ai);
  return module.exports;
}

/** Returns what `openChats` does, with `posts`, the bodies so far, and ways to open a page on the chat "c". */
export async function openPages(scripts, config, options, reader) {
  const [setup, posts] = [openChats(scripts, config, options), []];
  const { chats } = setup;
  const post = (read, protocol) => async (req, res) => {
    posts.push(req.body);
    const request = read(req.body, reader);
    await sendSse(await chats.send("c", request), res, { protocol: protocol(request) });
  };
  const app = express()
    .use(express.json({ limit: "25mb" }))
    .post("/ui", post(readUiMessageRequest, uiMessages))
    .get("/ui/c", async (_req, res) => res.json(toUiMessages(await chats.turns("c"))))
    .get("/ui/c/stream", async (_req, res) =>
      sendSse(await chats.follow("c"), res, { protocol: uiMessages() }),
    )
    .delete("/ui/c/stream", async (req, res) =>
      res.json(await chats.cancel("c", { turnId: req.query.turnId })),
    )
    .post("/ag", post(readAgUiRequest, agUi))
    .post("/ag/connect", async ({ body: { threadId, runId } }, res) =>
      sendSse(await chats.follow("c"), res, {
        protocol: agUi({ threadId, runId, turns: await chats.turns("c") }),
      }),
    )
    .use(sendRefusal);
  const url = await listen(createServer(app));

  /** The page keeps the calls that it was told to run in `ran`, and gives each to `onCall`. */
  async function useChat(ai, onCall) {
    const { loadChatOptions, stopAnswer } = manualsPage(ai);
    const loaded = await loadChatOptions("c", `${url}/ui`);
    if (loaded.messages.length > 0) await ai.validateUIMessages(loaded);
    function onToolCall({ toolCall }) {
      page.ran.push(toolCall);
      onCall?.(page, toolCall);
    }
    const page = Object.assign(openUseChat(ai, "", { ...loaded, onToolCall }), { ran: [] });
    page.pressStop = () => stopAnswer(page, `${url}/ui`);
    page.settled = (status) =>
      until(() => page.status === "ready" && page.lastMessage.metadata?.status === status);
    if (loaded.resume) page.resumed = page.resumeStream();
    return page;
  }

  /** Opens the stored chat, up to the end of its latest turn's run. */
  async function connect() {
    const page = openAgUi(`${url}/ag/connect`, { threadId: "c" });
    await page.play();
    return Object.assign(page, { url: `${url}/ag` });
  }

  return { ...setup, url, posts, useChat, connect, agUi: () => openAgUi(`${url}/ag`, { threadId: "c" }) };
}
