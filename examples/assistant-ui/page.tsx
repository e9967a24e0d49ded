// The page of a chat on assistant-ui. docs/connect-assistant-ui.md has the commands that run it.
import { AssistantChatTransport, useChatRuntime } from "@assistant-ui/ai-sdk";
import {
  ActionBarPrimitive as ActionBar,
  AssistantRuntimeProvider,
  AuiConfig,
  BranchPickerPrimitive as BranchPicker,
  ComposerPrimitive as Composer,
  ErrorPrimitive,
  type FileMessagePartProps,
  MessagePrimitive as Message,
  ThreadPrimitive as Thread,
  type ToolCallMessagePartProps,
  type Toolkit,
  Tools,
  useAuiState,
} from "@assistant-ui/react";
import {
  lastAssistantMessageIsCompleteWithApprovalResponses as hasDecisions,
  lastAssistantMessageIsCompleteWithToolCalls as hasResults,
  isToolUIPart,
  type UIMessage,
} from "ai";
import { createRoot } from "react-dom/client";

// The chat's id is in the address, so a reload or a second tab opens the same chat.
location.hash ||= crypto.randomUUID();
const api = `/api/chat/${location.hash.slice(1)}`;
const messages: UIMessage[] = await (await fetch(api)).json();
// assistant-ui does not run a stored browser call, and would post no decision while one is open.
for (const part of messages.at(-1)?.parts.filter(isToolUIPart) ?? []) {
  const errorText =
    "The result is not known, since another page began this call. It may have had its effect.";
  if (!part.providerExecuted) Object.assign(part, { state: "output-error", errorText });
}

// The latest turn that this tab has. The server refuses a message from here once another tab has gone on.
let lastSeen = messages.at(-1)?.id;
const transport = new AssistantChatTransport({
  api,
  body: () => ({ lastSeen }),
  async fetch(url, init) {
    const response = await fetch(url, init);
    lastSeen = response.headers.get("Run-Id") ?? lastSeen;
    return response;
  },
});

const toolkit: Toolkit = {
  locate: {
    type: "frontend",
    parameters: { type: "object" },
    render: ToolCall,
    execute: () =>
      new Promise((resolve, reject) =>
        navigator.geolocation.getCurrentPosition(
          ({ coords }) => resolve(`${coords.latitude}, ${coords.longitude}`),
          ({ message }) => reject(new Error(message)),
        ),
      ),
  },
};

function Chat() {
  const runtime = useChatRuntime({
    messages,
    transport,
    sendAutomaticallyWhen: (chat) => hasDecisions(chat) || hasResults(chat),
  });
  return (
    <AssistantRuntimeProvider runtime={runtime} config={AuiConfig({ tools: Tools({ toolkit }) })}>
      <Thread.Root>
        <Thread.Messages>{() => <ChatMessage />}</Thread.Messages>
        <Editor label="Message" cancel="Stop" />
      </Thread.Root>
    </AssistantRuntimeProvider>
  );
}

function ChatMessage() {
  const role = useAuiState((state) => state.message.role);
  const isEditing = useAuiState((state) => state.composer.isEditing);
  if (isEditing) return <Editor label="Edited message" cancel="Cancel" />;
  return (
    <Message.Root data-role={role}>
      <Message.Parts components={{ File: GeneratedFile, tools: { Fallback: ToolCall } }} />
      <Message.Error>
        <ErrorPrimitive.Root>
          <ErrorPrimitive.Message />
        </ErrorPrimitive.Root>
      </Message.Error>
      {role === "user" ? (
        <ActionBar.Edit>Edit</ActionBar.Edit>
      ) : (
        <ActionBar.Reload>Regenerate</ActionBar.Reload>
      )}
      <BranchPicker.Root hideWhenSingleBranch>
        <BranchPicker.Previous>Previous</BranchPicker.Previous>
        <BranchPicker.Next>Next</BranchPicker.Next>
      </BranchPicker.Root>
    </Message.Root>
  );
}

function ToolCall({ toolName, argsText, result, approval, respondToApproval }: ToolCallMessagePartProps) {
  const isAsking = approval && approval.approved === undefined && !approval.resolution;
  // assistant-ui gives this error to each call that is open at the next message, even to one that has run.
  const output = JSON.stringify(result)?.replace(
    "User cancelled tool call by sending a new message.",
    "No result has reached this page.",
  );
  return (
    <fieldset name={toolName}>
      {toolName} {argsText} <output>{output}</output>
      {isAsking && (
        <button type="button" onClick={() => respondToApproval({ approved: true })}>
          Approve
        </button>
      )}
      {isAsking && (
        <button type="button" onClick={() => respondToApproval({ approved: false })}>
          Reject
        </button>
      )}
    </fieldset>
  );
}

function GeneratedFile({ data, mimeType, filename = "file" }: FileMessagePartProps) {
  return mimeType.startsWith("image/") ? (
    <img src={data} alt={filename} />
  ) : (
    <a href={data} download={filename}>
      {filename}
    </a>
  );
}

function Editor({ label, cancel }: { label: string; cancel: string }) {
  return (
    <Composer.Root>
      <Composer.Input aria-label={label} />
      <Composer.Send>Send</Composer.Send>
      <Composer.Cancel>{cancel}</Composer.Cancel>
    </Composer.Root>
  );
}

createRoot(document.body).render(<Chat />);
