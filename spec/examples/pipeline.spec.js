import { once } from "node:events";
import { expect } from "chai";
import { parseLines, textOf, typesOf } from "../support/observe.js";
import { execute, launch } from "../support/process.js";
import { response, startProvider } from "../support/provider.js";

const example = (args, env) =>
  launch(process.execPath, ["examples/pipeline.js", ...args], { env: { OPENAI_API_KEY: "", ...env } }).ended;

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

  for (const [signal, code] of Object.entries({ SIGINT: 130, SIGTERM: 143 })) {
    it(`ends on run_aborted and exits with ${code} at ${signal}`, async () => {
      // Through npm, whose shell would take the signal for itself without the script's `exec`.
      const env = { npm_config_update_notifier: "false" };
      const { child, ended } = launch("npm", ["start", "--silent", "--", "Tell a story."], { env });
      await once(child.stdout, "data");
      child.kill(signal);
      const { stdout, ...rest } = await ended;
      expect(rest).to.deep.equal({ code, stderr: "" });
      expect(parseLines(stdout).at(-1).error.code).to.equal("run_aborted");
    });
  }

  it("ends on an error line, prints the cause once and exits with 1 when the run fails", async () => {
    const { code, stdout, stderr } = await example(["Please fail."]);
    expect({ code, stderr }).to.deep.equal({ code: 1, stderr: "The scripted model failed, as asked.\n" });
    expect(parseLines(stdout).at(-1).error.code).to.equal("run_failed");
  });

  it("stops without a word under head -1", async () => {
    const script = '{ "$0" examples/pipeline.js "Tell a story."; echo "exit $?" >&2; } | head -1';
    const { stdout, stderr } = await execute("sh", ["-c", script, process.execPath]);
    expect([typesOf(parseLines(stdout)), stderr]).to.deep.equal([["text_delta"], "exit 141\n"]);
  });

  it("prints its usage for --help, and exits with 2 for an unknown option", async () => {
    const [help, unknown] = await Promise.all([example(["--help"]), example(["--lvie"])]);
    expect([help.code, unknown.code, unknown.stdout]).to.deep.equal([0, 2, ""]);
    expect(help.stdout).to.include("Usage");
    expect(unknown.stderr).to.include("--lvie").and.include("Usage");
  });
});
