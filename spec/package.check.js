import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect } from "chai";
import { sampleWith } from "./support/manual.js";
import { parseLines } from "./support/observe.js";
import { execute } from "./support/process.js";
import { response, startProvider } from "./support/provider.js";
import { cleanUp, root, tempPath } from "./support/resources.js";

async function shell(command, cwd, env) {
  const { code, stdout, stderr } = await execute("sh", ["-ec", command], { cwd, env });
  expect(code, stdout + stderr).to.equal(0);
  return stdout;
}

describe("a new user", () => {
  afterEach(cleanUp);

  const sources = {
    "a git URL": () => `git+${pathToFileURL(root)}`,
    async "the tarball"() {
      const folder = tempPath();
      return join(folder, (await shell(`npm pack --silent --pack-destination '${folder}'`, root)).trim());
    },
  };
  for (const [name, source] of Object.entries(sources)) {
    it(`installs ${name} into an empty folder and runs the README's sample`, async () => {
      const folder = tempPath();
      writeFileSync(join(folder, "package.json"), "{}");
      await shell(sampleWith("npm install").replace(/git\+file:\S+/, `'${await source()}'`), folder);
      expect(existsSync(join(folder, "node_modules/run-output-stream/dist/index.d.ts"))).to.equal(true);

      const { baseURL } = await startProvider([response("Hello.")]);
      const env = { OPENAI_API_KEY: "test", OPENAI_BASE_URL: baseURL, OPENAI_AGENTS_DISABLE_TRACING: "1" };
      writeFileSync(join(folder, "main.mjs"), sampleWith("Say hello."));
      expect(parseLines(await shell("node main.mjs", folder, env)).at(-1)).to.include({
        finalOutput: "Hello.",
      });

      expect(existsSync(join(folder, "node_modules/redis"))).to.equal(false);
      const required =
        'require("run-output-stream").sendNdjson.name + require("run-output-stream/client").readRunOutput.name';
      expect(await shell(`node -p '${required}'`, folder)).to.equal("sendNdjsonreadRunOutput\n");
    });
  }

  it("runs the README's two commands in a fresh clone", async () => {
    const folder = tempPath();
    await shell(`git clone --quiet '${root}' .`, folder);
    const printed = await shell(sampleWith("npm start"), folder, { RECORDINGS_DIR: "" });
    expect(printed)
      .to.include('{"type":"completed"')
      .and.match(/\d+ passing/)
      .and.not.include("failing");
  });
});
