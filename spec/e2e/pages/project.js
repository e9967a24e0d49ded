import { spawn } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "chai";
import { samples } from "../../support/manual.js";
import { execute } from "../../support/process.js";
import { defer, freePort, root } from "../../support/resources.js";
import { eventually } from "./shop.js";

const here = join(root, "spec/e2e/pages");
// Outside the repository, since `npm test` would run the *.spec.js files that some of the packages have.
const installed = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "run-output-stream/pages");
const read = (...path) => readFileSync(join(...path), "utf8");
const env = {
  PATH: join(root, "node_modules/.bin") + delimiter + process.env.PATH,
  COPILOTKIT_TELEMETRY_DISABLED: "true",
  DO_NOT_TRACK: "1",
  OPENAI_AGENTS_DISABLE_TRACING: "1",
  OPENAI_API_KEY: "test",
};

async function shell(command, cwd) {
  const { code, stdout, stderr } = await execute("sh", ["-c", command], { cwd, env });
  expect(code, `${command}\n${stdout}${stderr}`).to.equal(0);
}

/** Installs the front ends, unless they were last installed from this lock file. */
async function install() {
  const stamp = join(installed, "node_modules/installed-lock.json");
  if (existsSync(stamp) && read(stamp) === read(here, "package-lock.json")) return;
  for (const name of ["package.json", "package-lock.json", ".npmrc"])
    cpSync(join(here, name), join(installed, name));
  await shell("npm ci --no-audit --no-fund", installed);
  cpSync(join(installed, "package-lock.json"), stamp);
}

/**
 * Follows a page of the manual for the current `describe`: writes each sample to the file that its first line names,
 * and runs the page's commands. The packages come from this folder's lock file in place of `npm install`.
 */
export function useProject(page, adaptServer = (code) => code) {
  const own = samples.filter((sample) => sample.page === page);
  const [installs, ...builds] = own
    .find(({ language }) => language === "sh")
    .code.trim()
    .split("\n");
  const [, ...serverArguments] = builds.pop().split(" ");
  let folder;

  before(async function () {
    this.timeout(900_000);
    await install();
    mkdirSync(join(root, "coverage"), { recursive: true });
    // Inside the package, `run-output-stream` resolves to the build.
    folder = mkdtempSync(join(root, "coverage/page-"));
    symlinkSync(join(installed, "node_modules"), join(folder, "node_modules"));
    for (const { code } of own) {
      const name = /^\/\/ (\S+\.tsx?)\n/.exec(code)?.[1];
      if (name) writeFileSync(join(folder, name), name === "server.ts" ? adaptServer(code) : code);
    }
    for (const command of builds) await shell(command.replace(/^npx /, ""), folder);
  });
  after(() => folder && rmSync(folder, { recursive: true, force: true }));

  return {
    /** Asserts that the page compiles under strict, and that the command installs all that the samples import. */
    async check() {
      const compilerOptions = {
        ...{ strict: true, noEmit: true, skipLibCheck: true, noUncheckedSideEffectImports: false, types: [] },
        ...{ target: "es2023", module: "preserve", jsx: "react-jsx" },
      };
      writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["page.tsx"] }));
      await shell("tsc", folder);
      const imported = read(folder, "page.tsx") + read(folder, "server.ts");
      expect([...installs.split(" "), "run-output-stream", "@openai/agents"]).to.include.members(
        imported.match(/(?<=from ")(@[\w-]+\/)?[\w-]+/g),
      );
    },

    /** Starts the server for the current test, with its model at `baseURL`, and returns its URL. */
    async start(baseURL) {
      const PORT = await freePort();
      const server = spawn(process.execPath, serverArguments, {
        cwd: folder,
        env: { ...env, PORT, OPENAI_BASE_URL: baseURL },
        stdio: ["ignore", "ignore", "pipe"],
      });
      // The server reports the failures that the tests cause, so what it prints is shown only if it crashes.
      const printed = text(server.stderr);
      defer(async () => {
        const hasCrashed = server.exitCode !== null;
        server.kill("SIGKILL");
        if (hasCrashed) expect.fail(await printed);
      });
      const url = `http://127.0.0.1:${PORT}`;
      await eventually(() => fetch(url), 60_000);
      return url;
    },
  };
}
