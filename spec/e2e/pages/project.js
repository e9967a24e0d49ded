import { spawn } from "node:child_process";
import { once } from "node:events";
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
import { connect, createServer } from "node:net";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { pipeline } from "node:stream";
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
 * Follows a page of the manual for the current `describe`: copies its example, and runs the page's commands. The
 * packages come from this folder's lock file in place of `npm install`.
 */
export function useProject(name) {
  const page = `docs/connect-${name}.md`;
  const commands = samples.find((sample) => sample.page === page && sample.language === "sh").code;
  const [installs, build, ...rest] = commands.trim().split("\n");
  const project = { folder: undefined, check };

  before(async function () {
    this.timeout(900_000);
    await install();
    mkdirSync(join(root, "coverage"), { recursive: true });
    // Inside the package, files are ES modules and `run-output-stream` resolves to the build.
    expect(rest).to.deep.equal(["npm pkg set type=module", "node server.js"]);
    project.folder = mkdtempSync(join(root, "coverage/page-"));
    symlinkSync(join(installed, "node_modules"), join(project.folder, "node_modules"));
    cpSync(join(root, "examples", name), project.folder, { recursive: true });
    await shell(build.replace(/^npx /, ""), project.folder);
  });
  after(() => project.folder && rmSync(project.folder, { recursive: true, force: true }));

  /** Asserts that both files compile under strict, and that the command installs all that they import. */
  async function check() {
    const { folder } = project;
    const compilerOptions = {
      ...{ strict: true, noEmit: true, skipLibCheck: true, noUncheckedSideEffectImports: false },
      ...{ target: "es2023", module: "preserve", jsx: "react-jsx", checkJs: true, types: ["node"] },
    };
    const files = ["page.tsx", "server.js"];
    writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, files }));
    await shell("tsc", folder);
    const source = files.map((file) => read(folder, file)).join("");
    expect([...installs.split(" "), "run-output-stream", "@openai/agents"]).to.include.members(
      source.match(/(?<=from ")(@[\w-]+\/)?[\w-]+/g),
    );
  }

  return project;
}

/**
 * Runs a project's server for the current `describe`. Each test has a chat of its own, so one process serves them all.
 * Returns the function that gives the server the current test's model, and returns the server's URL.
 */
export function useServer(project, adapt = (code) => code) {
  let modelPort;
  let server;
  let printed;
  let url;
  const relay = createServer((socket) => pipeline(socket, connect(modelPort, "127.0.0.1"), socket, () => {}));

  before(async () => {
    await once(relay.listen(0, "127.0.0.1"), "listening");
    const PORT = await freePort();
    const file = join(project.folder, `server-${PORT}.js`);
    writeFileSync(file, adapt(read(project.folder, "server.js")));
    server = spawn(process.execPath, [file], {
      cwd: project.folder,
      env: { ...env, PORT, OPENAI_BASE_URL: `http://127.0.0.1:${relay.address().port}/v1` },
      stdio: ["ignore", "ignore", "pipe"],
    });
    printed = text(server.stderr);
    url = `http://127.0.0.1:${PORT}`;
    await eventually(() => fetch(url), 60_000);
  });
  after(() => {
    server?.kill("SIGKILL");
    relay.close();
  });

  return (baseURL) => {
    modelPort = Number(new URL(baseURL).port);
    // The server reports the failures that the tests cause, so what it prints is shown only if it crashes.
    defer(async () => server.exitCode !== null && expect.fail(await printed));
    return url;
  };
}
