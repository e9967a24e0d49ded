import type { TextKind } from "../part-listener.js";

/** Names one agent's messages by what a stream and a view both know. A call is a message with the call's own id. */
export interface MessageIds {
  /** Names a text by how many characters of its kind came before. A view may join two texts, so it cannot count those. */
  ofText(kind: TextKind): string;
  countText(kind: TextKind, text: string): void;
  nextFile(): string;
  ofResult(callId: string): string;
  /** Returns the ids inside a call's sub-agent, and its `subagentRunId`, which is a new one after each pause. */
  enter(callId: string): { ids: MessageIds; subagentRunId: string };
}

/** Returns the ids of an answer's messages. */
export function messageIds(answerId: string, prefix = answerId): MessageIds {
  const lengths = { text: 0, reasoning: 0 };
  const subAgents = new Map<string, { ids: MessageIds; starts: number }>();
  let files = 0;
  return {
    ofText: (kind) => `${prefix}-${kind}${lengths[kind]}`,
    countText(kind, text) {
      lengths[kind] += text.length;
    },
    nextFile: () => `${prefix}-file${files++}`,
    ofResult: (callId) => `${answerId}-result-${callId}`,
    enter(callId) {
      const known = subAgents.get(callId);
      const ids = known?.ids ?? messageIds(answerId, `${answerId}-${callId}`);
      const starts = known?.starts ?? 0;
      subAgents.set(callId, { ids, starts: starts + 1 });
      return { ids, subagentRunId: `${answerId}-agent${starts}-${callId}` };
    },
  };
}
