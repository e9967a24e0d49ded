import { Agent, run } from "@openai/agents";
import { toRunOutputEvents } from "run-output-stream";
import { browserTool } from "run-output-stream/chat";
import { z } from "zod";

const parameters = z.object({ zoom: z.number() });
const locate = browserTool({ name: "locate", description: "Finds the user.", parameters });
const forAdmins = browserTool<typeof parameters, { isAdmin: boolean }>({
  name: "inspect",
  description: "Reads the page.",
  parameters,
  isEnabled: ({ runContext }) => runContext.context.isAdmin,
  inputGuardrails: [{ name: "all", run: async () => ({ behavior: { type: "allow" } }) }],
});
const withSchema = browserTool({
  name: "scroll",
  description: "Scrolls.",
  strict: false,
  parameters: { type: "object", properties: {}, required: [], additionalProperties: true },
});
const guide = new Agent<{ isAdmin: boolean }>({ name: "Guide", tools: [locate, forAdmins, withSchema] });

// @ts-expect-error: the page runs the tool.
browserTool({ name: "locate", description: "Finds the user.", parameters, execute: () => "Oslo" });

for await (const event of toRunOutputEvents(await run(guide, "hi", { stream: true }), { emitFiles: true })) {
  if (event.type === "file") event.data satisfies Uint8Array;
}
