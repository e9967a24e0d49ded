/** What providers refuse in a history, stated on the SDK's items. A finding is `{ reason, status }`. */

export const isBlank = (text) => typeof text === "string" && !text.trim();

/** Whether half a surrogate pair is anywhere in the value. `JSON.stringify` escapes nothing else in that range. */
export const hasHalfPair = (value) => /(?<!\\)(\\\\)*\\ud[89a-f]/.test(JSON.stringify(value));

export const hasRepeats = (values) => new Set(values).size < values.length;

/** Returns a call's arguments if they are a JSON object. */
export function parseArguments(text) {
  try {
    const parsed = JSON.parse(text);
    return parsed?.constructor === Object ? parsed : undefined;
  } catch {
    return undefined;
  }
}

const isCall = (item) => item.type === "function_call";
const isResult = (item) => item.type === "function_call_result";
const isReasoning = (item) => item.type === "reasoning";
const isOutput = (item) => item.role === "assistant" || isReasoning(item) || /_call$/.test(item.type);
const partsOf = (item) => [item.role ? item.content : isResult(item) ? item.output : []].flat();

/** Splits items into steps. Each has what the model said in one go, and the results that follow it directly. */
function toSteps(items) {
  const steps = [];
  for (const [index, item] of items.entries()) {
    const before = items[index - 1] ?? {};
    const goesOn = isOutput(item) ? isOutput(before) : isResult(item) && index > 0;
    if (goesOn) steps.at(-1).push(item);
    else steps.push([item]);
  }
  return steps;
}

/** Finds a fault that no provider's settings explain. `responses` has the output of each earlier response. */
export function findMalformed(items, responses) {
  const calls = items.filter(isCall);
  if (calls.some((call) => !parseArguments(call.arguments)))
    return { reason: "arguments that are not a JSON object", status: 500 };
  const steps = toSteps(items);
  const callIds = (step, test) => step.filter(test).map(({ callId }) => callId);
  // A script may use a call's id twice, and then the id does not say which response made the call.
  const origins = new Map();
  for (const output of responses)
    for (const id of callIds(output, isCall)) origins.set(id, origins.has(id) ? undefined : output);
  const lostReasoning = (step) =>
    !step.some(isReasoning) &&
    step.some(
      (item) =>
        isCall(item) && origins.get(item.callId)?.some(isReasoning) && (item.id || step === steps.at(-1)),
    );
  const blank = (part) => isBlank(part.text ?? part.refusal ?? part);
  const faults = {
    "blank text": items.some((item) => partsOf(item).some(blank) || (item.role && !item.content.length)),
    "half a surrogate pair": hasHalfPair([items, calls.map((call) => JSON.parse(call.arguments))]),
    "a function name that is not allowed": calls.some(({ name }) => !/^[a-zA-Z0-9_-]+$/.test(name)),
    "a repeated item id": hasRepeats(items.flatMap(({ id }) => id ?? [])),
    "a call and a result that are not paired": steps.some(
      (step) => `${callIds(step, isCall).sort()}` !== `${callIds(step, isResult).sort()}`,
    ),
    "reasoning with nothing after it": items.some(
      (item, at) => isReasoning(item) && !isOutput(items[at + 1] ?? {}),
    ),
    "a call without its reasoning": steps.some(lostReasoning),
    "parallel calls split into steps": hasRepeats(
      steps.flatMap((step) =>
        [...new Set(callIds(step, isCall).flatMap((id) => [origins.get(id)]))].filter(Boolean),
      ),
    ),
  };
  const reason = Object.keys(faults).find((name) => faults[name]);
  return reason && { reason, status: 400 };
}

/** Finds what is sound, but more than this provider takes. */
export function findUnsupported(items, { mediaTypes, maxLength }) {
  for (const part of items.flatMap(partsOf)) {
    const type = /^data:([^;,]*)/.exec(part.image ?? part.file)?.[1];
    if (type === undefined || mediaTypes.includes(type)) continue;
    const reason = `a file of the type ${type}`;
    // The adapter for Claude throws by itself, so there is no status.
    if (!part.image) return { reason };
    return { reason, status: mediaTypes.some((taken) => taken.startsWith("image/")) ? 400 : 500 };
  }
  if (maxLength < Infinity && JSON.stringify(items).length > maxLength)
    return { reason: "too many tokens", status: 400 };
}
