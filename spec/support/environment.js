import { defer } from "./resources.js";

/** Sets environment variables for the current test. */
export function setEnv(variables) {
  for (const [name, value] of Object.entries(variables)) {
    const before = process.env[name];
    process.env[name] = value;
    defer(() => (before === undefined ? delete process.env[name] : Reflect.set(process.env, name, before)));
  }
}
