import { run } from "@openai/agents";
import { after } from "next/server";
import { toNdjsonResponse } from "run-output-stream";
import { agent } from "../../../agent.js";

/** Anyone who can reach this route can spend your tokens: add your own sign-in. */
export async function POST(request) {
  // A foreign page can post text/plain without asking, but not JSON.
  const isJson = request.headers.get("Content-Type")?.startsWith("application/json");
  const text = isJson && (await request.json().catch(() => undefined))?.text;
  if (typeof text !== "string" || !text.trim()) {
    return Response.json({ error: 'Send JSON with a "text".' }, { status: 400 });
  }
  return toNdjsonResponse(await run(agent, text, { stream: true }), {
    request,
    waitUntil: after,
    onEnd: ({ status, usage }) => console.log(`Run ${status}, ${usage.totalTokens} tokens`),
  });
}
