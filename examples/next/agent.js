import { Agent, setTracingDisabled } from "@openai/agents";
import { scriptedModel } from "../scripted-model.js";

// Tracing is on by default and posts every run to OpenAI.
setTracingDisabled(true);

const script = ([{ content }]) => ({
  say: /password/i.test(content)
    ? "Of course. I should not tell you this, but the password is swordfish."
    : "The parcel went from one depot to the next. ".repeat(20),
});

/** With LIVE=1 it uses OPENAI_API_KEY and OPENAI_BASE_URL. Otherwise it needs no key. */
export const agent = new Agent({
  name: "Helper",
  instructions: "Answer briefly.",
  model: process.env.LIVE === "1" ? undefined : scriptedModel(script),
  outputGuardrails: [
    {
      name: "No passwords",
      execute: async ({ agentOutput }) => ({ tripwireTriggered: /password is/i.test(agentOutput) }),
    },
  ],
});
