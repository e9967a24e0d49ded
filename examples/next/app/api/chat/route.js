import { toRefusalResponse, toSseResponse } from "run-output-stream";
import { readUiMessageRequest, uiMessages } from "run-output-stream/ai-sdk";
import { getChats } from "../../../chats.js";

export async function POST(request) {
  // A foreign page can post text/plain without asking, but not JSON.
  const isJson = request.headers.get("Content-Type")?.startsWith("application/json");
  try {
    const asked = readUiMessageRequest(isJson && (await request.json().catch(() => undefined)));
    return toSseResponse(await getChats().send(asked.chatId, asked), {
      request,
      protocol: uiMessages(asked),
    });
  } catch (error) {
    return toRefusalResponse(error);
  }
}
