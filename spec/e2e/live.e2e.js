import { Agent } from "@openai/agents";
import { expect } from "chai";
import { createChats } from "run-output-stream/chat";
import { decide, text } from "../support/chats.js";
import { collect } from "../support/observe.js";
import { makeTool } from "../support/script.js";

// The one test that contacts another host and costs money, so a key alone does not turn it on.
const isOn = process.env.LIVE === "1" && process.env.OPENAI_API_KEY;

describe("a chat on a live provider", () => {
  if (!isOn) return it("is run when LIVE=1 and OPENAI_API_KEY are set");

  it("pauses for an approval, resumes, and remembers the result", async () => {
    const refund = makeTool("refund", () => "The refund's reference is 4711.", { needsApproval: true });
    const agent = new Agent({
      name: "Desk",
      instructions: "Call refund once when asked for a refund.",
      tools: [refund],
    });
    const chats = createChats({ agent, storage: new Map() });
    const play = async (request) => collect(await chats.send("c", request));
    await play(decide(await play(text("Refund my order.")), true));
    expect((await play(text("What was the reference?"))).at(-1).finalOutput).to.include("4711");
    expect(refund.runs).to.equal(1);
  });
});
