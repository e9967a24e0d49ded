import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { defer, root } from "./resources.js";

/** Runs a program to its end, and resolves with its exit code and output. */
export function execute(program, args, { env, cwd = root } = {}) {
  return new Promise((resolve) => {
    execFile(
      program,
      args,
      { cwd, env: { ...process.env, ...env }, maxBuffer: 2 ** 28 },
      (error, stdout, stderr) => resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}

export const node = (args, options) => execute(process.execPath, args, options);

/** Starts a Node program that prints its port first, for the current test. `printed()` is all that it prints after. */
export async function startServer(args, options) {
  const child = spawn(process.execPath, args, { cwd: root, ...options });
  defer(() => child.kill("SIGKILL"));
  const url = `http://127.0.0.1:${Number(await once(child.stdout, "data"))}`;
  let printed = "";
  for (const output of [child.stdout, child.stderr]) {
    output.on("data", (text) => {
      printed += text;
    });
  }
  return { child, url, printed: () => printed };
}

/** Starts a program for the current test. `ended` resolves with its exit code, or the signal that ended it, and its output. */
export function launch(program, args, { env, cwd = root } = {}) {
  // Coverage would slow its start, and what it runs of lib/ has tests of its own.
  const child = spawn(program, args, { cwd, env: { ...process.env, NODE_V8_COVERAGE: "", ...env } });
  defer(() => child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of Object.keys(output)) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const ended = once(child, "close").then(([code, signal]) => ({ code: code ?? signal, ...output }));
  return { child, ended };
}
