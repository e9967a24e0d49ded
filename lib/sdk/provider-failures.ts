// Reads what a provider said of a failed model request. It goes by statuses and codes, and by a message only where
// those are the same for two causes.
import type { ProviderFailure } from "../wire/records.js";
import { causesOf, type FailureKind, isTimeout } from "./errors.js";

/** The fields that a provider's JSON for an error may have. */
interface ErrorBody {
  code?: unknown;
  type?: unknown;
  message?: unknown;
  /** A number in a client's error. In Gemini's JSON it is a name, such as `"UNAVAILABLE"`. */
  status?: unknown;
  /** Gemini's. */
  details?: unknown;
  error?: ErrorBody;
}

/** The fields that the `openai` client's errors add to those, and the AI SDK's. */
interface ClientError extends ErrorBody {
  headers?: unknown;
  requestID?: unknown;
  statusCode?: unknown;
  responseHeaders?: Record<string, string>;
  responseBody?: unknown;
  data?: { error?: ErrorBody };
}

const ACCOUNT_CODES = new Set<unknown>([
  // OpenAI
  "insufficient_quota",
  "invalid_api_key",
  "billing_hard_limit_reached",
  "billing_not_active",
  "account_deactivated",
  "unsupported_country_region_territory",
  // Claude
  "authentication_error",
  "billing_error",
  "permission_error",
  // Gemini
  "API_KEY_INVALID",
  "FAILED_PRECONDITION",
  "UNAUTHENTICATED",
]);

const OUTAGE_CODES = new Set<unknown>([
  // OpenAI and Azure
  "rate_limit_exceeded",
  "server_is_overloaded",
  "slow_down",
  "too_many_requests",
  // Claude
  "overloaded_error",
  "rate_limit_error",
  "timeout_error",
  // Gemini
  "DEADLINE_EXCEEDED",
  "RESOURCE_EXHAUSTED",
  "UNAVAILABLE",
  // The system and Node's `fetch`. The SDK's `modelSettings.timeoutMs` gives ETIMEDOUT too.
  "EAI_AGAIN",
  "ECONNABORTED",
  "ECONNREFUSED",
  "ECONNRESET",
  "EHOSTUNREACH",
  "ENETDOWN",
  "ENETUNREACH",
  "ENOTFOUND",
  "EPIPE",
  "ETIMEDOUT",
  "UND_ERR_BODY_TIMEOUT",
  "UND_ERR_CONNECT_TIMEOUT",
  "UND_ERR_HEADERS_TIMEOUT",
  "UND_ERR_SOCKET",
]);

/** Inside a 200 stream, these stand for a 400. */
const REQUEST_CODES = new Set<unknown>([
  "context_length_exceeded",
  "invalid_prompt",
  "invalid_request_error",
  "request_too_large",
  "INVALID_ARGUMENT",
]);

/** Inside a 200 stream, these stand for a 500. */
const SERVER_CODES = new Set<unknown>(["server_error", "api_error", "INTERNAL"]);

/** Sorts the error of a failed model request, from the statuses and the codes that it and its causes have. */
export function sortFailure(error: Error): FailureKind {
  const causes: ClientError[] = causesOf(error);
  const codes = causes.flatMap(codesOf);
  const status = causes.map(statusOf).find(isErrorStatus) ?? codes.find(isErrorStatus);
  const hasCodeIn = (known: Set<unknown>) => codes.some((code) => known.has(code));

  // A code says more than a status: a 429 is a rate limit or an empty account.
  if (hasCodeIn(ACCOUNT_CODES)) return "account";
  if (causes.flatMap(bodiesOf).some(isAboveRateLimit)) return "request";
  if (status !== undefined && status !== 500) return sortStatus(status);
  // The AI SDK makes up a 500 for an error that opens Claude's stream, so the code decides there too.
  if (hasCodeIn(OUTAGE_CODES)) return "outage";
  if (hasCodeIn(REQUEST_CODES)) return "request";
  if (status === 500 || hasCodeIn(SERVER_CODES)) return "either";
  if (causes.some(isTimeout)) return "outage";
  // Any other code of the system's, such as that of a bad certificate, may well be a setting's fault.
  const hasNamedCode = codes.some((code) => typeof code === "string");
  if (!hasNamedCode && causes.some(hadNoResponse)) return "outage";
  return "unknown";
}

/** Returns what a provider's support asks for, from the first of an error and its causes that has a status. */
export function findProviderFailure(error: Error): ProviderFailure | undefined {
  const failures = causesOf(error).map(readProviderFailure);
  return failures.find((failure) => failure?.status) ?? failures.findLast(Boolean);
}

/** Returns the status, the code and the request's id of an error of the `openai` client or of the AI SDK. */
export function readProviderFailure(error: object): ProviderFailure | undefined {
  if (!("status" in error || "statusCode" in error || "requestID" in error)) return undefined;
  const { status, statusCode, code, data, requestID, responseHeaders } = error as ClientError;
  const fields = {
    status: status ?? statusCode,
    code: code ?? data?.error?.code ?? data?.error?.type,
    requestId: requestID ?? responseHeaders?.["x-request-id"] ?? responseHeaders?.["request-id"],
  };
  const present = Object.entries(fields).filter(([, value]) => isCode(value));
  return present.length > 0 ? Object.fromEntries(present) : undefined;
}

function sortStatus(status: number): FailureKind {
  if (status === 401 || status === 402) return "account";
  if (status === 408 || status === 429) return "outage";
  // A key without a permission gives 403, and so does a message that OpenRouter's moderation has flagged.
  if (status === 403) return "unknown";
  return status >= 502 ? "outage" : "request";
}

function statusOf({ status, statusCode }: ClientError): unknown {
  return status ?? statusCode;
}

/** Lists the codes of an error and of the provider's JSON in it. OpenRouter's code is a status, as a number. */
function codesOf(error: ClientError): unknown[] {
  return bodiesOf(error).flatMap(codesIn).filter(isCode);
}

function bodiesOf(error: ClientError): (ErrorBody | undefined)[] {
  const body = parseBody(error.responseBody);
  return [error, error.error, error.data?.error, body, body?.error];
}

/**
 * Recognises OpenAI's answer to one request that has more tokens than the account may use in a whole minute. Waiting
 * never helps, but it has the status and the code of any rate limit.
 */
function isAboveRateLimit(body: ErrorBody | undefined): boolean {
  return body?.code === "rate_limit_exceeded" && String(body.message).startsWith("Request too large");
}

function codesIn(body: ErrorBody | undefined): unknown[] {
  if (!body) return [];
  const reasons = Array.isArray(body.details) ? body.details.map((detail) => detail?.reason) : [];
  return [body.code, body.type, body.status, ...reasons];
}

function parseBody(text: unknown): ErrorBody | undefined {
  try {
    return JSON.parse(text as string);
  } catch {
    return undefined;
  }
}

/** The `openai` client's errors for a timeout and for a failed connection have the field `headers`, but no value in it. */
function hadNoResponse(error: ClientError): boolean {
  return "requestID" in error && "headers" in error && error.headers === undefined;
}

function isCode(value: unknown): value is string | number {
  return typeof value === "string" || typeof value === "number";
}

function isErrorStatus(value: unknown): value is number {
  return typeof value === "number" && value >= 400 && value <= 599;
}
