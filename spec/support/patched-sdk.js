// Stands in for a later release of the SDK: a copy of the installed one, with some of its source changed.
import { createRequire } from "node:module";
import { expect } from "chai";
import { buildSync } from "esbuild";
import requiredSdk from "../../dist/chat/running/required-sdk.cjs";
import installedSdk from "../../dist/sdk/installed-sdk.cjs";
import { defer, root } from "./resources.js";
import { ScriptModel } from "./script.js";

const require = createRequire(import.meta.url);
let bundle;

/** Sets a property for the current test. */
export function replaceForTest(object, key, value) {
  const original = object[key];
  object[key] = value;
  defer(() => {
    object[key] = original;
  });
}

/** Makes the library take the installed SDK for a release that it has not been tested with, for the current test. */
export const useLaterVersion = () => replaceForTest(installedSdk, "version", () => "0.99.0");

/**
 * Loads a copy of the SDK in which each `[from, to]` has been replaced throughout, and lets chats find it.
 * Returns its exports, with a `makeAgent`, `makeTool` and `stream` like those of script.js.
 */
export function patchedSdk(...patches) {
  bundle ??= buildSync({
    stdin: { contents: 'export * from "@openai/agents-core";', resolveDir: root },
    bundle: true,
    platform: "node",
    external: ["zod", "debug", "openai", "@modelcontextprotocol/*"],
    write: false,
    logLevel: "error",
  }).outputFiles[0].text;
  let source = bundle;
  for (const [from, to] of patches) {
    const patched = source.replaceAll(from, to);
    expect(patched !== source, `the SDK has ${from}`).to.equal(true);
    source = patched;
  }
  const module = { exports: {} };
  new Function("module", "require", source)(module, require);
  const sdk = module.exports;
  replaceForTest(requiredSdk, "load", () => sdk);

  const parameters = { type: "object", properties: {}, required: [], additionalProperties: true };
  return {
    ...sdk,
    makeAgent: (scripts, config) => new sdk.Agent({ name: "A", model: new ScriptModel(scripts), ...config }),
    makeTool: (name, execute = () => "ok", options = {}) =>
      sdk.tool({ name, description: name, strict: false, parameters, execute, ...options }),
    stream: (agent, { input = "hi", ...options } = {}) =>
      new sdk.Runner({ tracingDisabled: true }).run(agent, input, { stream: true, ...options }),
  };
}

/** Collects the warnings of the current test, and keeps them from being printed. */
export function captureWarnings() {
  const warnings = [];
  replaceForTest(process, "emitWarning", (message, type) => warnings.push(`${type}: ${message}`));
  return warnings;
}
