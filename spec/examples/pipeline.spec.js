import { expect } from "chai";
import { parseLines, textOf, typesOf } from "../support/observe.js";
import { node } from "../support/process.js";
import { response, startProvider } from "../support/provider.js";

const example = (args, env) =>
  node(["examples/pipeline.js", ...args], { env: { OPENAI_API_KEY: "", ...env } });

describe("npm start", () => {
  it("prints a run with a handoff and a tool call, with no key", async () => {
    const { code, stdout, stderr } = await example([]);
    expect({ code, stderr }).to.deep.equal({ code: 0, stderr: "" });
    const records = parseLines(stdout);
    expect(typesOf(records)).to.include.members(["agent_updated", "text_delta", "tool_call", "tool_output"]);
    expect(records.at(-1)).to.include({
      type: "completed",
      finalOutput: "Order 1042 has shipped and arrives on Friday.",
    });
  });

  it("sends the question with the user's key to the user's base URL under --live", async () => {
    const provider = await startProvider([response("Live answer.")]);
    const env = { OPENAI_API_KEY: "my-key", OPENAI_BASE_URL: provider.baseURL };
    const { stdout } = await example(["--live", "a question"], env);
    expect(textOf(parseLines(stdout))).to.equal("Live answer.");
    expect(provider.requests).to.have.length(1);
    expect(provider.requests[0].headers.authorization).to.equal("Bearer my-key");
    expect(JSON.stringify(provider.requests[0].body.input)).to.include("a question");
  });

  it("names the missing key under --live", async () => {
    const { code, stderr } = await example(["--live"]);
    expect(code).to.equal(1);
    expect(stderr).to.include("OPENAI_API_KEY");
  });
});
