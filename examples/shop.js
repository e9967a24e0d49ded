import { setTimeout as sleep } from "node:timers/promises";
import { Agent, imageGenerationTool, setTracingDisabled, tool } from "@openai/agents";
import { reportProgress } from "run-output-stream";
import { browserTool } from "run-output-stream/chat";
import { z } from "zod";
import { scriptedModel } from "./scripted-model.js";

// Tracing is on by default and posts every run to OpenAI.
setTracingDisabled(true);

/** A help desk that hands over to other agents. With `live`, it uses OPENAI_API_KEY and OPENAI_BASE_URL. */
export function createShop({ live = false, onRefund = () => {} } = {}) {
  if (live && !process.env.OPENAI_API_KEY) {
    console.error("--live needs your key in OPENAI_API_KEY.");
    process.exit(1);
  }
  const parameters = z.object({ orderId: z.string() });
  const lookUp = tool({
    name: "look_up_order",
    description: "Tells where an order is.",
    parameters,
    async execute({ orderId }, _context, details) {
      for (const place of ["the warehouse", "the depot", "the carrier"]) {
        reportProgress(details, `Asking ${place}`);
        // The signal fires when the run is cancelled. Pass it on to whatever the tool waits for.
        await sleep(250, undefined, { signal: details.signal });
      }
      return { orderId, status: "shipped", arrives: "Friday" };
    },
  });
  const refund = tool({
    name: "refund_order",
    description: "Refunds an order.",
    parameters,
    needsApproval: true,
    execute({ orderId }) {
      onRefund(orderId);
      return { orderId, refunded: true };
    },
  });
  const orders = new Agent({
    name: "Orders",
    instructions: "Look up and refund orders with your tools. Be brief.",
    tools: [lookUp, refund],
    model: live ? undefined : scriptedModel(planOrders),
  });
  const artist = new Agent({
    name: "Artist",
    instructions: "Draw what the user asks for.",
    tools: [imageGenerationTool()],
    model: live ? undefined : scriptedModel(() => ({ say: "Here is your parcel.", draw: true })),
  });
  // The server declares this tool, and the page runs it.
  const timeZone = browserTool({
    name: "get_time_zone",
    description: "Asks the browser for the user's time zone.",
    parameters: z.object({}),
  });
  return new Agent({
    name: "Desk",
    instructions:
      "You are a shop's help desk. Hand anything about an order to Orders, and pictures to Artist.",
    tools: [timeZone],
    handoffs: [orders, artist],
    model: live ? undefined : scriptedModel(planDesk),
  });
}

const questionsIn = (input) => input.filter((item) => item.role === "user").map((item) => item.content);

function planDesk(input) {
  const questions = questionsIn(input);
  const question = questions.at(-1);
  const last = input.at(-1);
  if (last.name === "get_time_zone") return { say: `Your browser says: ${last.output.text}` };
  if (/time zone/i.test(question)) return { call: ["get_time_zone"] };
  if (/draw|picture/i.test(question)) return { call: ["transfer_to_Artist"] };
  if (/policy/i.test(question)) {
    const cite = { url: "https://example.com/returns", title: "Our returns policy" };
    return { say: "You can return anything within 30 days.", cite };
  }
  if (/order|refund/i.test(question)) return { call: ["transfer_to_Orders"] };
  if (/fail/i.test(question))
    return { say: "One moment, I am about to", fail: "The scripted model failed, as asked." };
  if (/story/i.test(question)) return { say: "The parcel went from one depot to the next. ".repeat(40) };
  return {
    say: `That is message ${questions.length} from you: "${question}". Ask me about an order or a refund.`,
  };
}

function planOrders(input) {
  const question = questionsIn(input).at(-1);
  // The number after "order" or "#", or else the longest: "2 mugs" is not an order.
  const longest = question.match(/\d+/g)?.sort((a, b) => b.length - a.length)[0];
  const orderId = question.match(/(?:order(?: number| no\.?)?|#)\W*(\d+)/i)?.[1] ?? longest ?? "1042";
  const last = input.at(-1);
  if (last.name === "look_up_order") return { say: `Order ${orderId} has shipped and arrives on Friday.` };
  if (last.name === "refund_order") {
    const refunded = last.output.text.includes('"refunded":true');
    return { say: refunded ? `Order ${orderId} is refunded.` : "Understood, no refund." };
  }
  if (/refund/i.test(question))
    return { say: "A refund needs your approval.", call: ["refund_order", { orderId }] };
  return {
    think: "The order system knows where it is.",
    say: "Let me check.",
    call: ["look_up_order", { orderId }],
  };
}
