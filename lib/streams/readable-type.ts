import type { Readable } from "node:stream";
import type { OutputEvent } from "../run/event-queue.js";

/** An object-mode Readable whose events keep their type. */
export type RunOutputReadable<TEvent = OutputEvent> = TypedMethods<TEvent> & TypedIteration<TEvent>;

/** This replaces the iterator of `Readable`. As one more overload, it would give `any` from `@types/node` 24 on. */
interface TypedIteration<TEvent> extends Readable {
  /** Lets this pass for the `NodeJS.ReadableStream` that `finished` and `toWeb` take, which iterates over bytes. */
  [Symbol.asyncIterator]<TIterator = NodeJS.AsyncIterator<TEvent>>(): TIterator;
  [Symbol.asyncIterator](): NodeJS.AsyncIterator<TEvent>;
}

type MapOptions = Parameters<Readable["map"]>[1];
type SignalOptions = Parameters<Readable["toArray"]>[0];
type Callback<TEvent, TResult> = (event: TEvent, options?: SignalOptions) => TResult;

/** These overloads are tried before those of `Readable`, which say `any`. */
interface TypedMethods<TEvent> {
  on(name: "data", listener: (event: TEvent) => void): this;
  once(name: "data", listener: (event: TEvent) => void): this;
  read(size?: number): TEvent | null;
  map<TResult>(map: Callback<TEvent, TResult>, options?: MapOptions): RunOutputReadable<Awaited<TResult>>;
  filter<TKept extends TEvent>(
    keeps: (event: TEvent) => event is TKept,
    options?: MapOptions,
  ): RunOutputReadable<TKept>;
  filter(keeps: Callback<TEvent, unknown>, options?: MapOptions): RunOutputReadable<TEvent>;
  forEach(visit: Callback<TEvent, unknown>, options?: MapOptions): Promise<void>;
  take(count: number, options?: SignalOptions): RunOutputReadable<TEvent>;
  drop(count: number, options?: SignalOptions): RunOutputReadable<TEvent>;
  toArray(options?: SignalOptions): Promise<TEvent[]>;
}
