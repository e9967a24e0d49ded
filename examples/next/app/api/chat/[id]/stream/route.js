import { toRefusalResponse, toSseResponse } from "run-output-stream";
import { uiMessages } from "run-output-stream/ai-sdk";
import { getChats, HEARTBEAT_MS } from "../../../../../chats.js";

export async function GET(request, { params }) {
  const { id } = await params;
  try {
    const answer = await getChats().follow(id);
    return toSseResponse(answer, { request, protocol: uiMessages(), heartbeatMs: HEARTBEAT_MS });
  } catch (error) {
    return toRefusalResponse(error);
  }
}

export async function DELETE(request, { params }) {
  const { id } = await params;
  const turnId = request.nextUrl.searchParams.get("turnId");
  try {
    return Response.json(await getChats().cancel(id, { turnId }));
  } catch (error) {
    return toRefusalResponse(error);
  }
}
