import { Agent, imageGenerationTool, setTracingDisabled, tool } from "@openai/agents";
import { browserTool } from "run-output-stream/chat";
import { z } from "zod";
import { scriptedModel } from "../scripted-model.js";

// Tracing is on by default and posts every run to OpenAI.
setTracingDisabled(true);

/** With LIVE=1 the agent uses OPENAI_API_KEY and OPENAI_BASE_URL. Otherwise it needs no key. */
const isLive = process.env.LIVE === "1";

const parameters = z.object({ orderId: z.string() });
const tools = [
  tool({
    name: "look_up_order",
    description: "Tells where an order is.",
    parameters,
    execute: () => "shipped",
  }),
  tool({
    name: "refund_order",
    description: "Refunds an order.",
    parameters,
    needsApproval: true,
    execute: () => "refunded",
  }),
  // The server declares this tool, and the page runs it.
  browserTool({
    name: "get_time_zone",
    description: "Asks the browser for the user's time zone.",
    parameters: z.object({}),
  }),
];

const artist = new Agent({
  name: "Artist",
  instructions: "Draw what the user asks for.",
  tools: [imageGenerationTool()],
  model: isLive ? undefined : scriptedModel(() => ({ say: "Here is your parcel.", draw: true })),
});

function script(input) {
  const questions = input.filter(({ role }) => role === "user").map(({ content }) => String(content));
  const question = questions.at(-1);
  const { name, output } = input.at(-1);
  const orderId = question.match(/\d+/)?.[0] ?? "1042";
  if (name === "look_up_order") return { say: `Order ${orderId} has shipped.` };
  if (name === "refund_order")
    return { say: output.text === "refunded" ? `Order ${orderId} is refunded.` : "Understood, no refund." };
  if (name === "get_time_zone") return { say: `Your browser says: ${output.text}` };
  if (/time zone/i.test(question)) return { call: ["get_time_zone", {}] };
  if (/draw|picture/i.test(question)) return { call: ["transfer_to_Artist", {}] };
  if (/refund/i.test(question)) return { call: ["refund_order", { orderId }] };
  if (/order/i.test(question)) return { call: ["look_up_order", { orderId }] };
  if (/fail/i.test(question))
    return { say: "One moment, I am about to", fail: "The model failed, as asked." };
  if (/story/i.test(question)) return { say: "The parcel went from one depot to the next. ".repeat(20) };
  return {
    say: `That is message ${questions.length} from you. Ask me about an order, for a refund or for a story.`,
  };
}

export const agent = new Agent({
  name: "Helper",
  instructions: "Look up and refund orders with your tools, and hand pictures to Artist. Be brief.",
  tools,
  handoffs: [artist],
  model: isLive ? undefined : scriptedModel(script),
});
