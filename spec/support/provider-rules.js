/**
 * What four APIs are reported to refuse, stated on a request's body. Each function returns the name of every rule,
 * with whether the body breaks it. `replies` is what the provider has answered so far: see `strict-providers.js`.
 */
import { hasHalfPair, hasRepeats, isBlank, parseArguments } from "./history-rules.js";

const badName = (name) => !/^[a-zA-Z0-9_-]+$/.test(name);
const badArguments = (text) => !parseArguments(text) || hasHalfPair(parseArguments(text));
const differ = (left, right) => `${[...left].sort()}` !== `${[...right].sort()}`;
const hasBlankText = (content) => [content ?? []].flat().some((part) => isBlank(part.text ?? part));

/** Finds the reply that made a call, by the number in its arguments. A call that was cut has none. */
const replyOf = (replies, args) => replies.find(({ calls }) => calls.some(({ n }) => n === args?.n));

/** Joins neighbouring messages of one role, as Claude and Gemini do. */
function joinRoles(messages, field) {
  const joined = [];
  for (const { role, [field]: parts } of messages) {
    if (joined.at(-1)?.role === role) joined.at(-1).parts.push(...parts);
    else joined.push({ role, parts: [...parts] });
  }
  return joined;
}

export function responsesRules({ input }, replies) {
  const calls = input.filter(({ type }) => type === "function_call");
  const outputs = input.filter(({ type }) => type === "function_call_output");
  const ids = input.map(({ id }) => id);
  const thoughts = replies.filter(({ reasoning }) => reasoning).map(({ itemIds }) => itemIds);
  const isOutput = (item) => item?.role === "assistant" || /^(reasoning|function_call)$/.test(item?.type);
  return {
    "no input": input.length === 0,
    "blank text": input.some(({ content, output }) => hasBlankText(content ?? output)),
    "arguments that are not JSON": calls.some((call) => badArguments(call.arguments)),
    "a function name that is not allowed": calls.some(({ name }) => badName(name)),
    "a repeated item id": hasRepeats(ids.filter(Boolean)),
    "a repeated call id": hasRepeats(calls.map(({ call_id }) => call_id)),
    "a call without its output": differ(
      ...[calls, outputs].map((items) => items.map(({ call_id }) => call_id)),
    ),
    "an item without its reasoning": thoughts.some(
      ([reasoning, ...rest]) => !ids.includes(reasoning) && rest.some((id) => ids.includes(id)),
    ),
    "reasoning without its following item":
      input.some(({ type }, at) => type === "reasoning" && !isOutput(input[at + 1])) ||
      thoughts.some(
        ([reasoning, next]) => ids.includes(reasoning) && (!next || ids[ids.indexOf(reasoning) + 1] !== next),
      ),
  };
}

/** The rules of OpenAI, llama.cpp and DeepSeek's reasoner together. */
export function chatRules({ messages }, replies) {
  const calls = messages.flatMap(({ tool_calls }) => tool_calls ?? []);
  const results = messages.filter(({ role }) => role === "tool");
  const lastTurn = messages.slice(messages.findLastIndex(({ role }) => role === "user"));
  const reasoningOf = (call) => replyOf(replies, parseArguments(call.function.arguments))?.reasoning;
  return {
    "no input": messages.every(({ role }) => role === "system"),
    "blank text": messages.some(
      ({ content, tool_calls }) => hasBlankText(content) || !(content?.length || tool_calls),
    ),
    "arguments that are not JSON": calls.some((call) => badArguments(call.function.arguments)),
    "a function name that is not allowed": calls.some((call) => badName(call.function.name)),
    "a repeated call id": hasRepeats(calls.map(({ id }) => id)),
    "a call without its output":
      calls.length !== results.length ||
      messages.some(({ tool_calls = [] }, at) =>
        differ(
          tool_calls.map(({ id }) => id),
          messages.slice(at + 1, at + 1 + tool_calls.length).map(({ tool_call_id }) => tool_call_id),
        ),
      ),
    "the last calls without their reasoning": lastTurn.some(({ tool_calls = [], reasoning }) =>
      tool_calls.some((call) => reasoningOf(call) && reasoningOf(call) !== reasoning),
    ),
  };
}

export function claudeRules({ messages }, replies) {
  const turns = joinRoles(messages, "content");
  const blocks = (turn, type) => turn?.parts.filter((part) => part.type === type) ?? [];
  const all = (type) => turns.flatMap((turn) => blocks(turn, type));
  const last = turns.findLast(({ role }) => role === "assistant");
  const signatures = blocks(last, "thinking").map(({ signature }) => signature);
  const signed = (signature) => replies.find((reply) => reply.signature === signature);
  return {
    "a first message that is not the user's": turns[0]?.role !== "user",
    "blank text": messages.some(({ content }) => content.length === 0 || hasBlankText(content)),
    "arguments that are not JSON": all("tool_use").some(({ input }) => badArguments(JSON.stringify(input))),
    "a function name that is not allowed": all("tool_use").some(({ name }) => badName(name)),
    "a repeated call id": hasRepeats(all("tool_use").map(({ id }) => id)),
    "a call without its output": [undefined, ...turns].some((turn, next) =>
      differ(
        blocks(turn, "tool_use").map(({ id }) => id),
        blocks(turns[next], "tool_result").map(({ tool_use_id }) => tool_use_id),
      ),
    ),
    "a thinking block that was changed": all("thinking").some(
      (block) => signed(block.signature)?.reasoning !== block.thinking,
    ),
    "a message that ends in thinking": turns.some(({ parts }) => parts.at(-1)?.type === "thinking"),
    "the last calls without their thinking block": blocks(last, "tool_use").some(({ input }) => {
      const reply = replyOf(replies, input);
      return reply?.reasoning && !signatures.includes(reply.signature);
    }),
  };
}

export function geminiRules({ contents }, replies) {
  const turns = joinRoles(contents, "parts");
  const having = (turn, field) => turn?.parts.filter((part) => part[field]) ?? [];
  const names = (turn, field) => having(turn, field).map((part) => part[field].name);
  return {
    "a first message that is not the user's": turns[0]?.role !== "user",
    "blank text": contents.some(({ parts }) => parts.length === 0 || parts.some(({ text }) => isBlank(text))),
    "a function name that is not allowed": turns.some((turn) => names(turn, "functionCall").some(badName)),
    "a call without its output": [undefined, ...turns].some((turn, next) =>
      differ(names(turn, "functionCall"), names(turns[next], "functionResponse")),
    ),
    "a step whose first call lacks its signature": turns.some((turn) => {
      const [first] = having(turn, "functionCall");
      return first && first.thoughtSignature !== replyOf(replies, first.functionCall.args).signature;
    }),
  };
}
