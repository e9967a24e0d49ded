// A chat as the reference describes it, in the plainest terms: a list of turns, each with its parent. It has no
// journal, cache or index, and shares no code with the library.
//
// A turn is `{ id, parent, message, status, parts }`. A part is `{ text }`, or a call, `{ name, callId, state, told }`.
// `told` is the tool's result, the page's error or the reason of a rejection.

const WAITING = ["awaiting_approval", "awaiting_result"];
const MAY_HAVE_RUN = ["ok", "failed", "unknown"];

export const isWaiting = (part) => WAITING.includes(part.state);
const isNamed = (turn, id) => turn.id === id || turn.message.id === id;
const keyOf = ({ callId, approvalId, approved }) => callId ?? `${approvalId} ${approved}`;
const refuse = (code) => ({ refusal: code });

export class ChatModel {
  /** Every turn, in the order in which they began. */
  all = [];
  /** The turn that each `requestId` began, by the ids of the message and the request. */
  #requests = new Map();

  /** @param respond gives the parts that the agent's model adds to a turn. @param execute gives a call's result. */
  constructor({ respond, execute }) {
    this.respond = respond;
    this.execute = execute;
  }

  get latest() {
    return this.all.at(-1);
  }

  /** The latest branch, oldest first. */
  get branch() {
    const turns = [];
    for (let turn = this.latest; turn; turn = turn.parent) turns.unshift(turn);
    return turns;
  }

  /** The calls that the latest turn waits for. */
  get waiting() {
    return this.latest?.parts.filter(isWaiting) ?? [];
  }

  /** Returns `{ refusal }`, or `{ turn, runs }`, where `runs` is false for a repeat. */
  send(request) {
    if (request.message) return request.decisions ? refuse("invalid_request") : this.#takeMessage(request);
    if (!request.decisions?.length && !request.results?.length) return refuse("invalid_request");
    return this.#takeAnswers(request);
  }

  /** Returns whether there was a pause to end. */
  cancel(turnId) {
    if (this.waiting.length === 0 || !isNamed(this.latest, turnId ?? null)) return false;
    this.#leavePause([]);
    this.latest.status = "stopped";
    return true;
  }

  /** Adds a question with its answer. Returns `{ refusal }` or `{ turn }`. */
  append(content, text) {
    if (this.waiting.length > 0) return refuse("turn_paused");
    const turn = { parent: this.latest, message: { content }, status: "completed", parts: [{ text }] };
    this.all.push({ ...turn, isImported: true, answered: [] });
    return { turn: this.latest };
  }

  delete() {
    this.all = [];
    this.#requests.clear();
  }

  #hasGoneOn(lastSeen) {
    return lastSeen !== undefined && this.latest !== undefined && !isNamed(this.latest, lastSeen);
  }

  #takeMessage(request) {
    const { message, replace, requestId, after, lastSeen, results = [], turnId } = request;
    const known = this.all.findLast((turn) => turn.message.id === message.id);
    const requestKey = JSON.stringify([message.id, requestId]);
    const repeated = requestId === undefined ? !replace && known : this.#requests.get(requestKey);
    if (repeated) return repeated.isImported ? refuse("already_answered") : { turn: repeated, runs: false };

    if (this.#hasGoneOn(lastSeen)) return refuse("chat_changed");
    const dropsLaterTurns = known && known !== this.latest;
    if (dropsLaterTurns && lastSeen === undefined && after === undefined) return refuse("chat_changed");

    const parent = this.#parentOf(known, after);
    if (this.waiting.length > 0) {
      const areForThisTurn = turnId === undefined || isNamed(this.latest, turnId);
      this.#leavePause(areForThisTurn ? results : []);
    }
    const isRegenerate = known && JSON.stringify(known.message.content) === JSON.stringify(message.content);
    const turn = { parent, message, parts: isRegenerate ? keptOf(known) : [], answered: [] };
    this.all.push(turn);
    this.#requests.set(requestKey, turn);
    return this.#run(turn);
  }

  #parentOf(known, after) {
    if (after === undefined) return known ? known.parent : this.latest;
    const turns = after.map((id) => this.all.findLast((turn) => isNamed(turn, id)));
    return turns.findLast(Boolean);
  }

  #leavePause(results) {
    for (const call of this.waiting) {
      const result = results.find(({ callId }) => callId === call.callId);
      if (call.state === "awaiting_approval") call.state = "not_run";
      else if (result) takeResult(call, result);
      else call.state = "unknown";
    }
    this.latest.status = "completed";
  }

  #takeAnswers({ decisions = [], results = [], turnId, lastSeen }) {
    const turn = this.#turnAnswered(decisions, turnId);
    if (!turn) return refuse("not_awaited");
    const areForThisTurn = turnId === undefined || isNamed(turn, turnId);
    const callOf = ({ approvalId }) =>
      turn.parts.find((call) => isWaiting(call) && call.approvalId === approvalId);
    const browserCallOf = ({ callId }) =>
      turn.parts.find((call) => call.state === "awaiting_result" && call.callId === callId);
    const isOld = (answer) => turn.answered.includes(keyOf(answer));

    const newDecisions = decisions.filter((decision) => !isOld(decision));
    const newResults = areForThisTurn ? results.filter(browserCallOf) : [];
    const newAnswers = [...newDecisions, ...newResults];
    const isRepeat = newAnswers.length === 0 && areForThisTurn && [...decisions, ...results].some(isOld);
    if (isRepeat) return { turn, runs: false };
    if (this.#hasGoneOn(lastSeen)) return refuse("chat_changed");
    if (newAnswers.length === 0 || !newDecisions.every(callOf)) return refuse("not_awaited");

    for (const result of newResults) takeResult(browserCallOf(result), result);
    for (const decision of newDecisions) {
      const call = callOf(decision);
      call.state = decision.approved ? "ok" : "not_run";
      call.told = decision.approved ? this.execute(call) : decision.reason;
    }
    turn.answered.push(...newAnswers.map(keyOf));
    return this.#run(turn);
  }

  /** An approval's id names its turn by itself, once it has been decided. */
  #turnAnswered(decisions, turnId) {
    const turnOf = ({ approvalId }) =>
      this.all.find(({ answered }) => answered.some((key) => key.startsWith(approvalId)));
    const named = turnId && this.all.findLast((turn) => isNamed(turn, turnId));
    return decisions.map(turnOf).find(Boolean) ?? named ?? this.latest;
  }

  #run(turn) {
    while (!turn.parts.some(isWaiting) && turn.parts.at(-1)?.text === undefined) {
      const step = turn.parts.length;
      turn.parts.push(...this.respond(turn).map((part) => ({ ...part, step })));
    }
    turn.status = turn.parts.some(isWaiting) ? "approval_required" : "completed";
    return { turn, runs: true };
  }
}

function takeResult(call, { output, error }) {
  call.state = error === undefined ? "ok" : "failed";
  call.told = error ?? output;
}

/** A regenerate goes on from the step with the last call that has run, or may have. */
function keptOf({ parts }) {
  const last = parts.findLast(({ state }) => MAY_HAVE_RUN.includes(state));
  return parts.filter(({ name, step }) => name && step <= last?.step).map((part) => ({ ...part }));
}
