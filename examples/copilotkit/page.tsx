// The page of a chat on CopilotKit. docs/connect-copilotkit.md has the commands that run it.
import "@copilotkit/react-core/v2/styles.css";
import {
  CopilotChat,
  CopilotKitProvider,
  type Message,
  useAgent,
  useCopilotKit,
  useDefaultRenderTool,
  useFrontendTool,
  useInterrupt,
} from "@copilotkit/react-core/v2";
import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { z } from "zod";

// The chat's id is in the address, so a reload or a second tab opens the same chat.
location.hash ||= crypto.randomUUID();

function Chat() {
  const { copilotkit } = useCopilotKit();
  const { agent } = useAgent();
  const [error, setError] = useState("");

  useDefaultRenderTool();
  useFrontendTool({
    name: "locate",
    parameters: z.object({}),
    handler: () =>
      new Promise((resolve, reject) =>
        navigator.geolocation.getCurrentPosition(
          ({ coords }) => resolve(`${coords.latitude}, ${coords.longitude}`),
          ({ message }) => reject(new Error(message)),
        ),
      ),
  });
  useInterrupt({
    render: ({ interrupts, resolve }) => (
      <>
        {interrupts.map(({ id, message }) => (
          <fieldset key={id}>
            {message}{" "}
            <button type="button" onClick={() => resolve({ approved: true }, id)}>
              Approve
            </button>{" "}
            <button type="button" onClick={() => resolve({ approved: false }, id)}>
              Reject
            </button>
          </fieldset>
        ))}
      </>
    ),
  });

  useEffect(() => {
    const subscription = agent.subscribe({
      onRunInitialized: () => setError(""),
      // The server answers only a message that it has taken, so this is of the latest turn that this tab has.
      // It refuses a message from here once another tab has gone on.
      onEvent({ messages }) {
        const lastSeen = messages.findLast(({ role }) => role === "user")?.id;
        if (lastSeen !== copilotkit.properties.lastSeen) copilotkit.setProperties({ lastSeen });
      },
      // Otherwise the client would send neither a new message nor a tool's result while an approval is open.
      // `useInterrupt` keeps its own list.
      onRunFinalized() {
        agent.pendingInterrupts = [];
      },
    });
    return subscription.unsubscribe;
  }, [agent, copilotkit]);

  /** Goes back to the user's last message up to `from`, and has it answered again, or `content` in its place. */
  function askAgain(from: Message, content?: string) {
    const kept = agent.messages.slice(0, agent.messages.findIndex(({ id }) => id === from.id) + 1);
    const index = kept.findLastIndex(({ role }) => role === "user");
    agent.setMessages(kept.slice(0, index));
    agent.addMessage(content ? { id: crypto.randomUUID(), role: "user", content } : kept[index]);
    copilotkit.runAgent({ agent });
  }

  function edit({ message }: { message: Message }) {
    const content = prompt("Edit your message", String(message.content));
    if (content) askAgain(message, content);
  }

  return (
    <main style={{ height: "95vh" }}>
      {error && <p role="alert">{error}</p>}
      <CopilotChat
        threadId={location.hash.slice(1)}
        messageView={{ assistantMessage: { onRegenerate: askAgain }, userMessage: { onEditMessage: edit } }}
        onError={(event) => setError(sentenceOf(event))}
      />
    </main>
  );
}

/** A refusal's sentence is in `payload`. */
function sentenceOf(event: object): string {
  const { error } = event as { error: Error & { payload?: string } };
  return error.payload ?? error.message;
}

// A generated picture or file comes as an activity, which CopilotKit shows only with a renderer.
const file = z.object({ url: z.string(), mediaType: z.string(), filename: z.string().optional() });
function GeneratedFile({
  content: { url, mediaType, filename = "file" },
}: {
  content: z.infer<typeof file>;
}) {
  return mediaType.startsWith("image/") ? (
    <img src={url} alt={filename} />
  ) : (
    <a href={url} download={filename}>
      {filename}
    </a>
  );
}
const activities = [{ activityType: "file", content: file, render: GeneratedFile }];

createRoot(document.body).render(
  <CopilotKitProvider runtimeUrl="/copilotkit" renderActivityMessages={activities} enableInspector={false}>
    <Chat />
  </CopilotKitProvider>,
);
