import { toRefusalResponse, toSseResponse } from "run-output-stream";
import { uiMessages } from "run-output-stream/ai-sdk";
import { getChats } from "../../../../../chats.js";

export async function GET(request, { params }) {
  try {
    return toSseResponse(await getChats().follow((await params).id), { request, protocol: uiMessages() });
  } catch (error) {
    return toRefusalResponse(error);
  }
}

export async function DELETE(request, { params }) {
  const turnId = request.nextUrl.searchParams.get("turnId") ?? undefined;
  return getChats()
    .cancel((await params).id, { turnId })
    .then(Response.json, toRefusalResponse);
}
