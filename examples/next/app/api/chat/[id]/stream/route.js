import { toSseResponse } from "run-output-stream";
import { uiMessages } from "run-output-stream/ai-sdk";
import { chats } from "../../../../../chats.js";

export async function GET(request, { params }) {
  return toSseResponse(await chats.follow((await params).id), { request, protocol: uiMessages() });
}

export async function DELETE(_request, { params }) {
  return Response.json(await chats.cancel((await params).id));
}
