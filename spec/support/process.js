import { execFile } from "node:child_process";
import { root } from "./resources.js";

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
