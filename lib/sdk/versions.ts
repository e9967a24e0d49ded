// We accept any later SDK. Where one no longer gives us a fact, we take the safe side or refuse, and say so.
import installedSdk from "./installed-sdk.cjs";

/** The releases of the SDK that the tests run on. */
export const TESTED_VERSIONS = ["0.19", "0.20"];

const warned = new Set<string>();

/** Returns whether the installed SDK is known to be a release that we have not tested. */
export function isUntestedSdk(): boolean {
  const version = installedSdk.version();
  return version !== undefined && !TESTED_VERSIONS.some((tested) => version.startsWith(`${tested}.`));
}

/** Returns the error that refuses an SDK. @param change completes the sentence "The SDK …". */
export function unsupportedSdk(change: string): Error {
  const error = new Error(explain(change));
  error.name = "UnsupportedSdkError";
  return error;
}

/** Warns, once in a process, of a change that we can safely do without. @param change completes "The SDK …". */
export function warnOfSdk(change: string): void {
  if (warned.has(change)) return;
  warned.add(change);
  process.emitWarning(explain(change), "UnsupportedSdkWarning");
}

function explain(change: string): string {
  const version = installedSdk.version() ?? "(of unknown version)";
  const tested = TESTED_VERSIONS.join(" and ");
  return `@openai/agents ${version} ${change}. run-output-stream is tested with ${tested}: install one of those, or update run-output-stream.`;
}
