import { AsyncLocalStorage } from "node:async_hooks";
import type {
  FunctionTool,
  RunContext,
  RunToolApprovalItem,
  ToolGuardrailFunctionOutput,
  ToolInputGuardrailData,
  ToolInputGuardrailDefinition,
  ToolInputParameters,
  ToolOptions,
  UnknownContext,
} from "@openai/agents";
import type { PageResult } from "../protocols/requests.js";
import type { AnyAgent } from "../sdk/events.js";
import { IN_BROWSER, isBrowserCall, readInterruption } from "../sdk/tools/browser-calls.js";
import { TOOL_ERROR } from "../sdk/tools/tool-status.js";
import { sdkOf } from "./running/sdk-build.js";

/** Options of {@link browserTool}. Each means what it does for the SDK's `tool`. */
export type BrowserToolOptions<TParameters extends ToolInputParameters, TContext = UnknownContext> = {
  name: string;
} & Pick<ToolOptions<TParameters, TContext>, (typeof OPTIONS)[number]>;

const OPTIONS = [
  "name",
  "description",
  "parameters",
  "strict",
  "inputGuardrails",
  "isEnabled",
  "deferLoading",
  "providerData",
] as const;
const ALLOW = { behavior: { type: "allow" } } as const;
const INVALID = { behavior: { type: "rejectContent", message: TOOL_ERROR } } as const;

/** What the request that resumes a run knows of its pause. */
const resuming = new AsyncLocalStorage<{ results: PageResult[]; paused: RunToolApprovalItem[] }>();

/**
 * Gives the page's results to the browser tools of the run that `run` starts.
 * @param paused the interruptions that the run goes on from. Their guardrails have passed, and do not run again.
 */
export function withPageResults<T>(
  results: PageResult[],
  run: () => T,
  paused: RunToolApprovalItem[] = [],
): T {
  // On Node 22 and earlier, an AsyncLocalStorage slows every promise from its first use on.
  return results.length > 0 || paused.some(isBrowserCall) ? resuming.run({ results, paused }, run) : run();
}

/**
 * Returns a tool that runs in the user's page. In a chat, a call pauses the turn until the page sends its result.
 * @throws TypeError for an option that only a tool on the server can have, such as `execute`.
 */
export function browserTool<TParameters extends ToolInputParameters = undefined, TContext = UnknownContext>(
  options: BrowserToolOptions<TParameters, TContext>,
): FunctionTool<TContext, TParameters, string> {
  checkOptions(options);
  const { description, strict = true, deferLoading = false, providerData } = options;
  // The SDK's `tool` changes a name in the same way.
  const name = options.name.replace(/[^a-z\d]/gi, "_");
  /** The schema is filled in by `isEnabled`, the first place that has an agent to find the SDK's build from. */
  const parameters = {} as FunctionTool["parameters"];
  let declared: Promise<FunctionTool> | undefined;
  const agents = new WeakMap<RunContext, AnyAgent>();
  /** By context and call id: the guardrail that has turned a call down, and its verdict. */
  const refusals = new WeakMap<RunContext, Map<string, [index: number, ToolGuardrailFunctionOutput]>>();
  const guardrails = [
    { name: "valid arguments", run: checkArguments },
    ...(options.inputGuardrails ?? []),
  ] as ToolInputGuardrailDefinition[];

  async function declare(agent: AnyAgent): Promise<FunctionTool> {
    const sdk = await sdkOf(agent);
    let reads = 0;
    const tool = sdk.tool({
      ...(options as Pick<ToolOptions<undefined>, "description" | "parameters">),
      execute() {},
      errorFunction: null,
      // The SDK pauses for arguments that are not a JSON object without calling `needsApproval`, unless it has listed
      // that function as a fixed answer. `tool` takes the function on its second read, and lists it if its third is not one.
      get needsApproval() {
        return ++reads > 2 || needsResult;
      },
    });
    Object.assign(parameters, tool.parameters);
    return tool as FunctionTool;
  }

  async function checkArguments({ context, toolCall: { arguments: json } }: ToolInputGuardrailData) {
    return json.startsWith("{")
      ? (await declared)?.invoke(context, json).then(
          () => ALLOW,
          () => INVALID,
        )
      : INVALID;
  }

  /** The SDK runs a tool's guardrails only after a pause, when the page would have had the call already. */
  async function needsResult(context: RunContext, input: unknown, callId = ""): Promise<boolean> {
    const toolCall = { type: "function_call", callId, name, arguments: JSON.stringify(input) } as const;
    if (hasPausedBefore(toolCall)) return true;
    const agent = agents.get(context) as AnyAgent;
    for (const [index, guardrail] of guardrails.entries()) {
      const verdict = await guardrail.run({ context, agent, toolCall });
      if ((verdict.behavior?.type ?? "allow") === "allow") continue;
      refusals.set(context, (refusals.get(context) ?? new Map()).set(callId, [index, verdict]));
      return false;
    }
    return true;
  }

  const tool: FunctionTool & { [IN_BROWSER]: true } = {
    ...{ type: "function", name, description, parameters, strict, deferLoading, providerData },
    [IN_BROWSER]: true,
    async isEnabled(context, agent) {
      agents.set(context, agent);
      declared ??= declare(agent);
      return (await declared).isEnabled(context, agent);
    },
    needsApproval: needsResult,
    // These only repeat a refusal, so that the SDK acts on it as it does for any tool.
    inputGuardrails: guardrails.map((guardrail, index) => ({
      type: "tool_input",
      name: guardrail.name,
      async run({ context, toolCall: { callId } }) {
        const [refusedBy, verdict = ALLOW] = refusals.get(context)?.get(callId) ?? [];
        if (refusedBy !== index) return ALLOW;
        refusals.get(context)?.delete(callId);
        return verdict;
      },
    })),
    outputGuardrails: [],
    async invoke(_context, _input, details) {
      const result = resultOf(details?.toolCall?.callId);
      if (result) return result.output ?? result.error;
      throw new Error(
        `${name} is a browser tool, so it cannot be approved. Run its agent in a chat, and send the page's result.`,
      );
    },
    customDataExtractor: ({ toolCall }) =>
      resultOf(toolCall.callId)?.error === undefined ? undefined : { isError: true },
  };
  return tool as unknown as FunctionTool<TContext, TParameters, string>;
}

function resultOf(callId: string | undefined): PageResult | undefined {
  return resuming.getStore()?.results.find((result) => result.callId === callId);
}

/** A resume that answers only some calls asks again about the others, which the page may be running by then. */
function hasPausedBefore({ callId, name, arguments: json }: ToolInputGuardrailData["toolCall"]): boolean {
  const calls = resuming.getStore()?.paused.map(readInterruption) ?? [];
  return calls.some(
    (call) => call?.callId === callId && call.name === name && JSON.stringify(call.arguments) === json,
  );
}

function checkOptions(options: { name: string }): void {
  if (typeof options?.name !== "string" || !options.name) throw new TypeError("browserTool needs a name.");
  for (const [key, value] of Object.entries(options)) {
    if (value === undefined || OPTIONS.some((option) => option === key)) continue;
    throw new TypeError(
      `browserTool cannot take ${key}, since the page runs the tool. It takes ${OPTIONS.join(", ")}.`,
    );
  }
}
