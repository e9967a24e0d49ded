import { toRefusalResponse } from "run-output-stream";
import { toUiMessages } from "run-output-stream/ai-sdk";
import { getChats } from "../../../../chats.js";

export async function GET(request, { params }) {
  // The page asks for only the newest turns where that is enough.
  const asked = request.nextUrl.searchParams.get("limit");
  const limit = /^\d+$/.test(asked) ? Number(asked) : undefined;
  try {
    const turns = await getChats().turns((await params).id, { limit });
    return Response.json(toUiMessages(turns), { headers: { "Cache-Control": "no-store" } });
  } catch (error) {
    return toRefusalResponse(error);
  }
}
