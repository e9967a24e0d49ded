// Counts the model requests that each kind of failure costs a chat. Nothing is timed, so the counts are exact.
import { setTracingDisabled } from "@openai/agents";
import {
  badRequest,
  boundThinking,
  FAILURES_OF_ALL,
  FAILURES_OF_ONE,
  notFound,
  openProviderChat,
} from "../spec/support/failing-providers.js";

setTracingDisabled(true);
globalThis.AI_SDK_LOG_WARNINGS = false;

const numbered = (count, from = 0) => Array.from({ length: count }, (_, n) => `<${from + n}>`);
const requestsOf = (endings) => endings.map(([, requests]) => requests);

/** Returns a chat that has had ten turns, each with reasoning. */
async function openChat(provider, options) {
  const chat = openProviderChat(provider, { thinks: true, ...options });
  await chat.sayAll(...numbered(10));
  return chat;
}

/** Prints the requests of each turn that fails, and of the next three. */
async function printRow(name, chat, failing = []) {
  const after = await chat.sayAll("<a>", "<b>", "<c>");
  console.log(
    `| ${name} | ${requestsOf(failing).join(", ") || "none fails"} | ${requestsOf(after).join(", ")} |`,
  );
}

console.log(
  "| failure | requests of each turn that fails | requests of the next three turns |\n| --- | --- | --- |",
);
await printRow("none", await openChat("Responses"));

for (const [name, provider, fail] of FAILURES_OF_ALL) {
  const chat = await openChat(provider);
  chat.judge = () => fail;
  const failing = await chat.sayAll("<x>", "<y>");
  chat.judge = () => {};
  await printRow(`${name}, for two turns`, chat, failing);
}

for (const [name, provider, fail] of FAILURES_OF_ONE) {
  const chat = await openChat(provider);
  chat.judge = ({ text }) => text.includes("<bad>") && fail;
  await printRow(`${name}, for one message`, chat, await chat.sayAll("<bad>"));
}

const expired = await openChat("Responses");
expired.judge = ({ text }) => text.includes('"rs_1"') && notFound;
await printRow("a reasoning id that is gone", expired);

const sliding = await openChat("Claude", { maxHistoryTurns: 5 });
sliding.judge = boundThinking(sliding);
await printRow("Claude's bound thinking, with maxHistoryTurns", sliding);

const changed = await openChat("Claude");
changed.judge = boundThinking(changed);
changed.agent = changed.agent.clone({ instructions: "Be brief." });
await printRow("Claude's bound thinking, with new instructions", changed);

const full = await openChat("Chat Completions", { thinks: false });
full.judge = ({ text }) => text.match(/<\w+>/g).length > 40 && badRequest;
await full.sayAll(...numbered(30, 10));
await printRow("a context of 40 turns that is full", full);
const later = requestsOf(await full.sayAll(...numbered(200, 40)));
console.log(`\nThe next 200 turns on that full context make ${later.reduce((a, b) => a + b)} requests.`);
