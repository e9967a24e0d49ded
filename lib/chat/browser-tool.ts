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
import { IN_BROWSER, isBrowserCall } from "../sdk/tools/browser-calls.js";
import { TOOL_ERROR } from "../sdk/tools/stock-messages.js";
import { type Sdk, sdkOf } from "./running/sdk-build.js";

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

/** A guardrail's verdict against a call, with that guardrail's place in the list. */
interface Refusal {
  index: number;
  verdict: ToolGuardrailFunctionOutput;
}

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
  if (results.length === 0 && !paused.some(isBrowserCall)) return run();
  return resuming.run({ results, paused }, run);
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
  /** The SDK's own tool for these options. It has the schema, checks arguments, and knows `isEnabled`. */
  let sdkTool: Promise<FunctionTool> | undefined;
  const agents = new WeakMap<RunContext, AnyAgent>();
  const guardrails = earlyGuardrails([
    { name: "valid arguments", run: async (data) => checkArguments(await sdkTool, data) },
    ...(options.inputGuardrails ?? []),
  ] as ToolInputGuardrailDefinition[]);

  async function makeSdkTool(agent: AnyAgent): Promise<FunctionTool> {
    const sdk = await sdkOf(agent);
    listAsFixedAnswer(sdk, needsResult);
    const fields = options as Pick<ToolOptions<undefined>, "description" | "parameters">;
    const made = sdk.tool({ ...fields, execute() {}, errorFunction: null });
    Object.assign(parameters, made.parameters);
    return made as FunctionTool;
  }

  async function needsResult(context: RunContext, input: unknown, callId = ""): Promise<boolean> {
    const toolCall = { type: "function_call", callId, name, arguments: JSON.stringify(input) } as const;
    if (hasPausedBefore(toolCall)) return true;
    const agent = agents.get(context) as AnyAgent;
    return guardrails.allow({ context, agent, toolCall });
  }

  const tool: FunctionTool & { [IN_BROWSER]: true } = {
    [IN_BROWSER]: true,
    type: "function",
    name,
    description,
    parameters,
    strict,
    deferLoading,
    providerData,
    async isEnabled(context, agent) {
      agents.set(context, agent);
      sdkTool ??= makeSdkTool(agent);
      return (await sdkTool).isEnabled(context, agent);
    },
    needsApproval: needsResult,
    inputGuardrails: guardrails.forSdk,
    outputGuardrails: [],
    invoke: async (_context, _input, details) => pageText(name, details?.toolCall?.callId),
    customDataExtractor({ toolCall }) {
      const hasFailed = resultOf(toolCall.callId)?.error !== undefined;
      return hasFailed ? { isError: true } : undefined;
    },
  };
  return tool as unknown as FunctionTool<TContext, TParameters, string>;
}

/**
 * The SDK runs a tool's guardrails only after a pause, when the page would have had the call already. So `allow` runs
 * them before it, and those in `forSdk` only repeat a refusal, so that the SDK acts on it as it does for any tool.
 */
function earlyGuardrails(guardrails: ToolInputGuardrailDefinition[]) {
  /** By context and call id. */
  const refusals = new WeakMap<RunContext, Map<string, Refusal>>();

  async function allow(data: ToolInputGuardrailData): Promise<boolean> {
    for (const [index, guardrail] of guardrails.entries()) {
      const verdict = await guardrail.run(data);
      if ((verdict.behavior?.type ?? "allow") === "allow") continue;
      const byCallId = refusals.get(data.context) ?? new Map<string, Refusal>();
      byCallId.set(data.toolCall.callId, { index, verdict });
      refusals.set(data.context, byCallId);
      return false;
    }
    return true;
  }

  function repeatRefusal(index: number, { context, toolCall }: ToolInputGuardrailData) {
    const byCallId = refusals.get(context);
    const refusal = byCallId?.get(toolCall.callId);
    if (refusal?.index !== index) return ALLOW;
    byCallId?.delete(toolCall.callId);
    return refusal.verdict;
  }

  const forSdk = guardrails.map(
    ({ name }, index): ToolInputGuardrailDefinition => ({
      type: "tool_input",
      name,
      run: async (data) => repeatRefusal(index, data),
    }),
  );
  return { allow, forSdk };
}

async function checkArguments(
  sdkTool: FunctionTool | undefined,
  { context, toolCall }: ToolInputGuardrailData,
) {
  // The SDK checks nothing against a plain JSON Schema, not even that the arguments are an object.
  if (!toolCall.arguments.startsWith("{")) return INVALID;
  try {
    await sdkTool?.invoke(context, toolCall.arguments);
    return ALLOW;
  } catch {
    return INVALID;
  }
}

/**
 * For arguments that are not a JSON object, the SDK pauses without asking `needsApproval`, unless it has listed that
 * function as a fixed answer. It has no call for that. Its `tool` reads the option several times, once to take the
 * function and once to list it if the option is not a function, so we answer `true` to each of the reads in turn.
 * Should that stop working, a chat refuses to save such a pause, and no page is sent the call.
 */
function listAsFixedAnswer(sdk: Sdk, needsApproval: FunctionTool["needsApproval"]): void {
  /** Makes a tool that is thrown away, and returns how often the option was read. */
  function makeTool(readThatGivesTrue?: number): number {
    let reads = 0;
    sdk.tool({
      name: "unused",
      description: "",
      strict: false,
      parameters: { type: "object", properties: {}, required: [], additionalProperties: true },
      execute() {},
      get needsApproval() {
        reads++;
        return reads === readThatGivesTrue ? true : needsApproval;
      },
    });
    return reads;
  }

  const readCount = makeTool();
  for (let read = 1; read <= readCount; read++) makeTool(read);
}

/** Returns what the page has sent for a call. */
function pageText(name: string, callId: string | undefined): string {
  const result = resultOf(callId);
  if (result) return result.output ?? result.error;
  throw new Error(
    `${name} is a browser tool, so it cannot be approved. Run its agent in a chat, and send the page's result.`,
  );
}

function resultOf(callId: string | undefined): PageResult | undefined {
  return resuming.getStore()?.results.find((result) => result.callId === callId);
}

/** A resume that answers only some calls asks again about the others, which the page may be running by then. */
function hasPausedBefore({ callId, name, arguments: json }: ToolInputGuardrailData["toolCall"]): boolean {
  const paused = resuming.getStore()?.paused ?? [];
  return paused.some(({ rawItem }) => {
    if (rawItem.type !== "function_call" || rawItem.callId !== callId || rawItem.name !== name) return false;
    // `json` was made from the SDK's parsed arguments, so these must lose their spacing and be rounded in the same way.
    return JSON.stringify(JSON.parse(rawItem.arguments)) === json;
  });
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
