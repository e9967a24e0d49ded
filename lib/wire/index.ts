// The types that the server and the client export. Nothing in this folder may import Node or the SDK.
export type * from "./answer.js";
export type * from "./records.js";
export type {
  BrowserResult,
  ExtractedToolCall,
  ToolCall,
  ToolCallName,
  ToolKind,
  ToolStage,
  ToolStatus,
} from "./tool-calls.js";
