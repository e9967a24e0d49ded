import { copyFileSync, existsSync, writeFileSync } from "node:fs";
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
      const names = {
        "": "sendNdjson",
        "/client": "readRunView",
        "/redis": "createRedisRunStore",
        "/ai-sdk": "uiMessages",
        "/ag-ui": "agUi",
        "/chat": "createChats",
      };
      for (const [path, name] of Object.entries(names)) {
        const entry = JSON.stringify(`run-output-stream${path}`);
        const script = `import(${entry}).then((imported) => console.log(imported.${name}.name, require(${entry}).${name}.name))`;
        expect(await shell(`node -e '${script}'`, folder)).to.equal(`${name} ${name}\n`);
      }
      for (const file of ["play-chat.cjs", "chat-program.cjs", "chat-program.mjs"])
        copyFileSync(join(root, "spec/support", file), join(folder, file));
      expect(await shell("node chat-program.cjs && node chat-program.mjs", folder)).to.equal(
        "paid\ncompleted\n".repeat(2),
      );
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
  }).timeout(1_200_000);
});
