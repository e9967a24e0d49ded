import { toRefusalResponse, toSseResponse } from "run-output-stream";
import { readUiMessageRequest, uiMessages } from "run-output-stream/ai-sdk";
import { getChats, HEARTBEAT_MS } from "../../../chats.js";

export async function POST(request) {
  // A foreign page can post text/plain without asking, but not JSON.
  const isJson = request.headers.get("Content-Type")?.startsWith("application/json");
  try {
    const body = isJson ? await request.json().catch(() => undefined) : undefined;
    const asked = readUiMessageRequest(body);
    const answer = await getChats().send(asked.chatId, asked);
    return toSseResponse(answer, { request, protocol: uiMessages(asked), heartbeatMs: HEARTBEAT_MS });
  } catch (error) {
    return toRefusalResponse(error);
  }
}
