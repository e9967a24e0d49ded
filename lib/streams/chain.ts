// The rule for every chain of streams. A stream that loses its last destination passes the loss back at once, as far
// as the run. An error goes forward only when every later stream has handed on all that it was given.
import { errorMonitor } from "node:events";
import { Socket } from "node:net";
import { type Readable, Transform } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Run } from "../run/run.js";
import { abortError, printStack } from "../sdk/errors.js";
import { catchThrows, type Destination, isClosed, sendHeaders, until, written } from "./pipes.js";

/** How data gets to the next stream: by a pipe that ends it, leaves it open or may do either, or by other code. */
type Route = "ends" | "open" | "unknown" | "code";

/** One stream of a chain. */
export interface Link {
  readonly stream: Readable & Destination;
  readonly previous: Set<Link>;
  readonly next: Map<Link, Route>;
  passBack(): void; // tells the previous streams that they have lost this one
  isFollowed?: boolean; // a source or a stage, and not the end of the chain
  isOwned?: boolean; // a loss destroys it, unlike a user's stage that was piped into with `{ end: false }`
  isPrompt?: boolean; // an error that it is destroyed with goes on at once, as we have done the waiting
  hasHiddenPipe?: boolean; // it was piped before we met it, and Node does not say where to
  isLost?: boolean; // it has lost its last destination, and has not been given another
  wasPipedInto?: boolean;
  shortcut?: Link | undefined;
  readonly waiting: ((value?: unknown) => void)[]; // each is called at the next change in how it is read
  headers?: Record<string, string>; // what a response gets, from one of our Transforms on
  run?: Run;
  /** On our Transforms: takes an event without the cost of a `write`, or returns false if others are waiting. */
  takeNow?(event: object, boundaries?: object[]): boolean;
}

/** The methods that return another stream, which reads this one without a pipe. */
const OPERATORS = ["map", "filter", "flatMap", "drop", "take", "compose"] as const;
const LOSS_EVENTS = ["close", "finish", errorMonitor];
/** How long an error that has a listener waits for a reader too, since a framework may yet pipe the stream. */
const READER_GRACE_MS = 1000;

const links = new WeakMap<object, Link>();
const isTapped = ({ stream }: Link) => stream.listenerCount("data") > 0;
const isFull = ({ stream }: Link) => stream.readableLength >= stream.readableHighWaterMark;
const soleFeeders = ({ previous }: Link) => [...previous].filter(({ next }) => next.size === 1);
const runsOf = (link: Link) => chainFrom(link, soleFeeders).filter(({ run }) => run);
const cancel = ({ run }: Link) => run?.abort("disconnected", "its consumer left");
const cutShort = (link: Link) => cancel(Object.assign(link, { isLost: true }));
/** Returns whether a source or a stage has yet to get a reader. */
export const isUnread = (it: Link) => it.isFollowed && it.stream.readableFlowing === null && !isTapped(it);

function linkOf(stream: object): Link {
  if (links.has(stream)) return links.get(stream) as Link;
  const passBack = () => [...link.previous].map((previous) => lose(previous, link));
  const link = { stream, previous: new Set(), next: new Map(), waiting: [], passBack } as unknown as Link;
  if ("_write" in stream) catchThrows(link.stream);
  return links.set(stream, link) && link;
}

/** Returns a link and all that `step` leads to from it, which by default are those that come after it. */
export function chainFrom(first: Link, step = (link: Link): Iterable<Link> => link.next.keys()): Link[] {
  const chain = new Set([first]);
  for (const link of chain) for (const next of step(link)) chain.add(next);
  return [...chain];
}

/** Returns the destination that data may go straight to: the stream flows, holds nothing, and has no other reader. */
export function shortcut(link: Link): Link | undefined {
  const { stream } = link;
  if (!link.shortcut && stream.readableFlowing && !stream.readableLength && !stream.readableEncoding)
    link.shortcut = soleDestination(link);
  return link.shortcut;
}

/** Returns a stream's destination, if nothing else sees its data. */
export const soleDestination = ({ stream, next }: Link): Link | undefined =>
  stream.listenerCount("data") === 1 ? [...next].find(([, route]) => route !== "code")?.[0] : undefined;

/** Puts a stream under the rule, and with it each stream that it is piped to. `pipeline` too calls `pipe`. */
export function follow(stream: Readable, facts?: Partial<Link>): Link {
  const link = linkOf(stream);
  // What a socket or an HTTP/2 stream gives to its reader is not what was written to it.
  if (link.isFollowed || !stream.unpipe || stream instanceof Socket || "respond" in stream) return link;
  Object.assign(link, facts).isFollowed = true;
  const { pipe, unpipe, _destroy } = stream;
  const onChange = () => {
    link.shortcut = undefined;
    for (const wake of link.waiting.splice(0)) wake();
  };
  for (const name of ["pause", "resume", "close", "newListener"]) stream.on(name, onChange);
  // A stage that ends its output early stops its runs. Those end normally, or `pipeline` would cut that output.
  if (stream instanceof Transform) stream.on("end", () => stream.writable && runsOf(link).forEach(cutShort));
  stream.pipe = (writable, options) => {
    const to = writable as unknown as Link["stream"];
    const next = follow(to, { hasHiddenPipe: to.readableFlowing !== null && to.listenerCount("end") > 0 });
    const isStdio = [process.stdout, process.stderr].includes(to as never);
    connect(link, next, options?.end === false || isStdio ? "open" : "ends");
    if (!isClosed(to)) pipe.call(stream, to, options);
    if (stream.destroyed && link.isPrompt && !stream.readableEnded) passOn(link, stream.errored);
    return writable;
  };
  stream.unpipe = (writable) => {
    const next = writable && linkOf(writable);
    // Node unpipes a destination that has closed or failed, and so shows us one that was hidden.
    const isGone = next && (isClosed(next.stream) || next.stream.errored);
    if (link.hasHiddenPipe && isGone && !link.next.has(next)) connect(link, next, "unknown").passBack();
    for (const each of next ? [next] : link.next.keys()) disconnect(link, each);
    return unpipe.call(stream, writable);
  };
  stream._destroy = (error: NodeJS.ErrnoException | null, done) => {
    cancel(link);
    const finish = () => {
      if (stream.readableEnded) for (const next of link.next.keys()) disconnect(link, next);
      else passOn(link, error);
      _destroy.call(stream, error, done);
      link.passBack();
    };
    if (!error || link.isPrompt) return finish();
    // With these two errors, Node says that the stream's own reader has left.
    if (error.name === "AbortError" || error.code === "ERR_STREAM_PREMATURE_CLOSE") link.passBack();
    while (link.next.size > 0 && stream.read() !== null);
    void failed(link, error).then(finish);
  };
  for (const name of OPERATORS) {
    const operator = stream[name] as (...args: unknown[]) => Readable;
    stream[name] = (...args: unknown[]) =>
      connect(link, follow(operator.apply(stream, args), { isOwned: true }), "code").stream as never;
  }
  return link;
}

/** Follows the streams that are piped into this one, for a chain that is linked from its end. */
export function followSources(link: Link): void {
  link.stream.on("pipe", (source: Readable) => {
    link.wasPipedInto = true;
    if (linkOf(source).isFollowed || !follow(source).isFollowed) return;
    followSources(linkOf(source));
    connect(linkOf(source), link, "unknown");
  });
}

/** Notes that one stream's data goes to the next, and returns the next. */
export function connect(link: Link, next: Link, route: Route): Link {
  // These come before the listeners of `pipe`, which unpipe.
  if (next.previous.size === 0) for (const name of LOSS_EVENTS) next.stream.on(name, next.passBack);
  next.previous.add(link);
  next.isOwned ||= route === "ends";
  link.next.set(next, route);
  link.isLost = false;
  const isGone = () => next.isLost || isClosed(next.stream);
  if (route !== "code" && isGone()) process.nextTick(() => isGone() && next.passBack());
  for (const each of link.headers ? chainFrom(next) : []) {
    const { stream: response, headers = {} } = Object.assign(each, { headers: link.headers });
    if (!response.setHeader) continue;
    // The caller may still set headers. After a failure there is no time: Fastify would send the error's message.
    if (link.stream.destroyed) sendHeaders(response, headers);
    process.nextTick(sendHeaders, response, headers);
    if (response.req?.method === "HEAD") process.nextTick(() => response.end());
  }
  return next;
}

function disconnect(link: Link, next: Link): void {
  link.next.delete(next);
  link.shortcut = undefined;
  next.previous.delete(link);
  if (next.previous.size === 0) for (const name of LOSS_EVENTS) next.stream.off(name, next.passBack);
}

/** Takes a destination from a stream, and passes the loss back if that was its last. */
function lose(link: Link, lost: Link): void {
  const { stream } = link;
  const isPipe = link.next.get(lost) !== "code";
  // Node would wait for the lost one to drain. It pauses the stream again if no pipe is left, hidden or not.
  if (isPipe && isTapped(link)) stream.resume();
  let hasOthers = link.hasHiddenPipe;
  const onPause = () => (hasOthers = false);
  stream.on("pause", onPause).unpipe(lost.stream).off("pause", onPause);
  if (isPipe) hasOthers ||= [...link.next.values()].some((route) => route !== "code");
  else if (lost.takeNow) hasOthers = lost.stream.writableEnded || chainFrom(link).some((to) => to.takeNow);
  if (hasOthers || stream.readableEnded) return;
  link.isLost = true;
  // Without an error, a loop would seem to have ended, and `pipeline` would wait for the end of an ended stage.
  const isQuiet = !stream.writableEnded && (isPipe || lost.wasPipedInto);
  const error = isQuiet ? null : (lost.stream.errored ?? abortError("The stream's reader left."));
  if (link.isOwned) destroy(link, error, true);
  else link.passBack();
}

/** Fails the runs that feed nothing but this link, and resolves when its error may go forward. */
export async function failed(link: Link, error: Error): Promise<void> {
  for (const { run } of runsOf(link)) run?.fail(error);
  // Wait for a reader or a listener. There is no timer here, so that a chain which gets neither can be collected.
  while (chainFrom(link).some(isUnread) && !chainFrom(link).some(hasErrorListener))
    await new Promise((wake) => chainFrom(link).map(({ waiting }) => waiting.push(wake)));
  const deadline = performance.now() + READER_GRACE_MS;
  const mayBeRead = (each: Link) => isUnread(each) && !each.stream.destroyed && performance.now() < deadline;
  await until(() => !chainFrom(link).some(mayBeRead));
  const isStuck = () => link.isLost || chainFrom(link).filter(isUnread).some(isFull);
  for (const each of chainFrom(link)) {
    const { stream } = each;
    if (each !== link && stream.write !== undefined) await written(stream, isStuck);
    await nextTurn();
    // A stream is paused while its destination, or the queue of `Readable.toWeb`, is full.
    const holds = () => stream.readableLength > 0 || (stream.isPaused() && isTapped(each));
    await until(() => !each.isFollowed || stream.destroyed || isUnread(each) || !holds() || isStuck());
  }
}

/** Each pipe into a stream adds a listener of Node's own. */
function hasErrorListener(link: Link): boolean {
  const pipes = [...link.previous].filter((previous) => previous.next.get(link) !== "code");
  return link.stream.listenerCount("error") > pipes.length;
}

/** Destroys every stream that this one would have ended. The last emits the error, unless a client is being served. */
function passOn(first: Link, error: Error | null): void {
  const mayServe = (it: Link) => it.stream.setHeader || "respond" in it.stream || it.hasHiddenPipe;
  const serving = error ? chainFrom(first).filter((link) => chainFrom(link).some(mayServe)) : [];
  const ended = chainFrom(first, detach);
  const isUnheard = error && !ended.some(hasErrorListener);
  if (isUnheard && serving.length > 0) printStack(error);
  // Without a listener, nobody is there to end a response that was piped with `{ end: false }`.
  for (const link of new Set(isUnheard ? [...ended, ...serving] : ended)) {
    detach(link);
    destroy(link, error, serving.length > 0 || (link.isFollowed && !(isUnheard && link === ended.at(-1))));
  }
}

function destroy(link: Link, error: Error | null, isSilent?: boolean): void {
  if (isSilent) link.stream.once("error", () => {});
  // A response does not emit the error that it is destroyed with.
  if (error && link.stream.setHeader) link.stream.emit("error", error);
  Object.assign(link, { isPrompt: true }).stream.destroy(error ?? undefined);
}

/** Unpipes a stream, and returns the destinations that it would have ended. A hidden one is ended, so no client waits. */
function detach({ stream, next, hasHiddenPipe }: Link): Link[] {
  const endPipes = (destination?: Destination) => {
    const [before, after] = [stream.listeners("end"), stream.unpipe(destination).listeners("end")];
    for (const listener of before) if (!after.includes(listener)) listener();
  };
  const ended: Link[] = [];
  for (const [link, route] of next) {
    const { end } = link.stream;
    if (route === "ends") ended.push(link);
    if (route !== "unknown") stream.unpipe(link.stream);
    else endPipes(Object.assign(link.stream, { end: () => ended.push(link) }));
    if (route === "unknown") link.stream.end = end;
  }
  if (hasHiddenPipe) endPipes();
  return ended;
}
