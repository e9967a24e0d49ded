import { expect } from "chai";
import { sampleWith } from "../support/manual.js";
import { browserToolFlows, conversationFlows, OSLO, storedFlows } from "./pages/flows.js";
import { useProject, useServer } from "./pages/project.js";
import { locate, slowAnswer, useShop } from "./pages/shop.js";

/** Runs in the page. It unfolds the groups of calls, as a user would to see them all. */
function readLines() {
  const parts = '[data-testid$="-message"], [data-testid="copilot-tool-render"]';
  const folded = '[data-testid="copilot-message-list"] button[aria-expanded="false"]';
  for (const button of document.querySelectorAll(folded)) button.click();
  return [...document.querySelectorAll(parts)].flatMap((part) => {
    const { testid, toolName, result } = part.dataset;
    if (toolName) return `${toolName}: ${result}`;
    const role = testid.split("-")[1];
    const text = (role === "user" ? part : part.querySelector("p"))?.textContent.trim();
    return text ? `${role}: ${text}` : [];
  });
}

const copilotKit = {
  opensStoredChats: true,
  isSend: (request) => request.url().endsWith("/run"),
  controls(page) {
    const part = (name) => page.getByTestId(`copilot-${name}`);
    const isIdle = () => part("chat").and(page.locator('[data-copilot-running="false"]')).waitFor();
    async function pressOn(message, name) {
      await isIdle();
      await message.hover();
      await message.getByTestId(`copilot-${name}-button`).click();
    }
    return {
      isIdle,
      lines: () => page.evaluate(readLines),
      async ask(text) {
        await isIdle();
        await part("chat-textarea").fill(text);
        await part("send-button").click();
      },
      // While an answer streams, the button that sends is the Stop button.
      stop: () => part("send-button").click(),
      regenerate: (index) => pressOn(part("assistant-message").nth(index), "regenerate"),
      edit(index, text) {
        page.once("dialog", (dialog) => dialog.accept(text));
        return pressOn(part("user-message").nth(index), "edit");
      },
    };
  },
};

describe("CopilotKit", function () {
  this.timeout(180_000);
  const project = useProject("copilotkit");

  it("has files that compile, and a command that installs all that they import", project.check);
  describe("as the manual connects it", () => ownRoutesFlows(project));
  describe("behind its own runtime", () => runtimeFlows(project));
});

function ownRoutesFlows(project) {
  const open = useShop(useServer(project), copilotKit);

  conversationFlows(open);
  storedFlows(open);
  browserToolFlows(open);

  it("follows an answer across a reload", async () => {
    const story = slowAnswer("Once upon", " a time");
    const tab = await open("Hello.", story);
    const earlier = ["user: Hi", "assistant: Hello.", "user: A story"];
    await tab.ask("Hi");
    await tab.shows("user: Hi", "assistant: Hello.");
    await tab.ask("A story");
    await tab.shows(...earlier, "assistant: Once upon");
    await tab.page.reload();
    await tab.shows(...earlier, "assistant: Once upon");
    story.open();
    await tab.agrees(...earlier, "assistant: Once upon a time");
  });

  it("stops an answer from a second tab that follows it", async () => {
    const story = slowAnswer("Once upon", " a time");
    const first = await open(story);
    await first.ask("A story");
    await story.reached();
    const second = await first.another();
    await second.shows("user: A story", "assistant: Once upon");
    await second.stop();
    await story.dropped();
    await first.agrees("user: A story", "assistant: Once upon");
  });

  it("does not run a browser tool in a second tab that is following the answer", async () => {
    const answer = slowAnswer("Let me", " see.", locate("c1"));
    const first = await open(answer, "In Oslo.");
    first.position.resolve(OSLO);
    await first.ask("Where am I?");
    await answer.reached();
    const second = await first.another();
    await second.shows("user: Where am I?", "assistant: Let me");
    answer.open();
    await first.agrees("user: Where am I?", "assistant: Let me see.", /^locate: 59.9/, "assistant: In Oslo.");
    await second.isIdle();
    expect([first.position.asked, second.posts.length]).to.deep.equal([1, 0]);
  });

  it("tells the model of a browser tool's error with the user's next message", async () => {
    const tab = await open(locate("c1"));
    tab.position.resolve({ message: "The user said no." });
    await tab.ask("Where am I?");
    await tab.agrees("user: Where am I?", /^locate: .*The user said no/);
    expect([tab.position.asked, tab.posts.length]).to.deep.equal([1, 2]);
  });
}

function runtimeFlows(project) {
  const fourRoutes = /^app\.get\("\/copilotkit.*(?=^app\.use\(sendRefusal)/ms;
  const serveWith = useServer(project, (code) =>
    code.replace(fourRoutes, () => sampleWith("new CopilotRuntime")),
  );
  const open = useShop(serveWith, { ...copilotKit, opensStoredChats: false, refusalPrefix: "HTTP 413: " });

  conversationFlows(open);

  it("shows a dropped answer again after a reload, as the manual warns", async () => {
    const tab = await open("Red.", "Green.");
    await tab.ask("A colour");
    await tab.shows("user: A colour", "assistant: Red.");
    await tab.regenerate(0);
    await tab.shows("user: A colour", "assistant: Green.");
    await tab.isIdle();
    await tab.page.reload();
    await tab.shows("user: A colour", "assistant: Red.", "assistant: Green.");
  });
}
