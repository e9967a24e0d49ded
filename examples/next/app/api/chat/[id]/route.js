import { toRefusalResponse } from "run-output-stream";
import { toUiMessages } from "run-output-stream/ai-sdk";
import { getChats } from "../../../../chats.js";

export async function GET(_request, { params }) {
  try {
    const turns = await getChats().turns((await params).id);
    return Response.json(toUiMessages(turns), { headers: { "Cache-Control": "no-store" } });
  } catch (error) {
    return toRefusalResponse(error);
  }
}
