import type { RefusalCode } from "../wire/view.js";

const STATUSES = {
  invalid_request: 400,
  too_large: 413,
  /** The chat's last message is still being answered. */
  turn_running: 409,
  /** No call waits for the decision or the result. */
  not_awaited: 409,
  /** A call waits for a decision or a result, so nothing can be appended. */
  turn_paused: 409,
  /** The chat has this message, but no run that could be followed. */
  already_answered: 409,
  /** Other requests have kept changing the chat. */
  chat_busy: 409,
  /** The chat has turns that the page has not seen. */
  chat_changed: 409,
  /** `before` names no turn of the chat. */
  unknown_turn: 404,
  storage_unavailable: 503,
} as const satisfies Record<RefusalCode, number>;

/** The error of a request that is refused. Its message is fit to send. */
export interface Refusal extends Error {
  status: (typeof STATUSES)[RefusalCode];
  code: RefusalCode;
  expose: true;
}

/** Returns an error that Express answers with its `status` by itself. */
export function refusal(code: RefusalCode, message: string, options?: ErrorOptions): Refusal {
  return Object.assign(new Error(message, options), { status: STATUSES[code], code, expose: true as const });
}
