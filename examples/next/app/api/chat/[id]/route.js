import { toUiMessages } from "run-output-stream/ai-sdk";
import { chats } from "../../../../chats.js";

export async function GET(_request, { params }) {
  return Response.json(toUiMessages(await chats.turns((await params).id)), {
    headers: { "Cache-Control": "no-store" },
  });
}
