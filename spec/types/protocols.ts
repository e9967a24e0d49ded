// Compiled by manual.spec.js, never run. Each of our messages must be one of theirs, with no field that they lack.
import type { Event } from "@ag-ui/core";
import type { UIMessageChunk as Chunk6, UIMessage as Message6 } from "ai";
import type { UIMessageChunk as Chunk7, UIMessage as Message7 } from "ai7";
import type { AgUiEvent } from "run-output-stream/ag-ui";
import type { UiChunk, UiMessage } from "run-output-stream/ai-sdk";

declare function is<T>(value: T): void;
declare const chunk: UiChunk;
declare const message: UiMessage;

/** AG-UI's `type` is an enum, whose values are what goes on the wire. */
type OnTheWire<TEvent> = TEvent extends { type: infer TType extends string }
  ? Omit<TEvent, "type"> & { type: `${TType}` }
  : never;
type Variants<TOurs extends { type: string }, TType = TOurs["type"]> = TOurs extends unknown
  ? TType extends TOurs["type"]
    ? Omit<TOurs, "type"> & { type: TType }
    : never
  : never;
type KeysFor<TTheirs, TType> = TTheirs extends { type: infer TTheirType }
  ? TType extends TTheirType
    ? keyof TTheirs
    : never
  : never;
type UnknownFields<TOurs, TTheirs> = TOurs extends { type: infer TType }
  ? Exclude<keyof TOurs, KeysFor<TTheirs, TType>>
  : never;

is<Chunk6>(chunk);
is<Chunk7>(chunk);
is<Message6>(message);
is<Message7>(message);
declare const event: Variants<AgUiEvent>;
is<OnTheWire<Event>>(event);
/** A `file` chunk has its `filename` only with `sendFilenames`. */
type DefaultChunk = Exclude<UiChunk, { type: "file" }> | Omit<Extract<UiChunk, { type: "file" }>, "filename">;
declare const unknownField:
  | UnknownFields<Variants<DefaultChunk>, Chunk6>
  | UnknownFields<Variants<DefaultChunk>, Chunk7>
  | UnknownFields<Variants<AgUiEvent>, OnTheWire<Event>>;
is<never>(unknownField);

declare const invented: UnknownFields<{ type: "text-end"; id: string; mine: 1 }, Chunk7>;
// @ts-expect-error the check finds a field that they lack
is<never>(invented);
