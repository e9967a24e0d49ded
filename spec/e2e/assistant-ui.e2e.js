import { expect } from "chai";
import { browserToolFlows, conversationFlows, storedFlows, UNANSWERED } from "./pages/flows.js";
import { useProject, useServer } from "./pages/project.js";
import { locate, refund, slowAnswer, useShop } from "./pages/shop.js";

/** Runs in the page. */
function readLines() {
  return [...document.querySelectorAll("[data-role] > :is(p, fieldset)")].flatMap((part) => {
    if (part.name) {
      const result = JSON.parse(part.querySelector("output").textContent || '""');
      return `${part.name}: ${result.error ?? result}`;
    }
    // A dot marks the end of a text that is still streaming.
    const text = part.textContent.replace("●", "").trim();
    return text ? `${part.parentElement.dataset.role}: ${text}` : [];
  });
}

const assistantUi = {
  opensStoredChats: true,
  isSend: (request) => request.method() === "POST",
  controls(page) {
    const button = (name) => page.getByRole("button", { name, exact: true });
    const isIdle = () => button("Stop").and(page.locator(":disabled")).waitFor();
    return {
      isIdle,
      lines: () => page.evaluate(readLines),
      async ask(text) {
        await page.getByLabel("Message", { exact: true }).fill(text);
        await button("Send").click();
      },
      stop: () => button("Stop").click(),
      regenerate: (index) => isIdle().then(() => button("Regenerate").nth(index).click()),
      async edit(index, text) {
        await isIdle();
        await button("Edit").nth(index).click();
        await page.getByLabel("Edited message").fill(text);
        await button("Send").first().click();
      },
    };
  },
};

describe("assistant-ui, as the manual connects it", function () {
  this.timeout(180_000);
  const project = useProject("assistant-ui");
  const open = useShop(useServer(project), assistantUi);

  it("has files that compile, and a command that installs all that they import", project.check);

  conversationFlows(open);
  storedFlows(open);
  browserToolFlows(open);

  it("goes on from the branch that the user has gone back to, after an edit", async () => {
    const tab = await open("Red.", "Seven.", "Oak.");
    const first = ["user: A colour", "assistant: Red.", "user: A number", "assistant: Seven."];
    await tab.ask("A colour");
    await tab.ask("A number");
    await tab.shows(...first);
    await tab.edit(0, "A tree");
    await tab.shows("user: A tree", "assistant: Oak.");
    await tab.press("Previous");
    await tab.agrees(...first);
  });

  it("goes on from the answer that the user has gone back to, after a regenerate", async () => {
    const tab = await open("Red.", "Green.");
    await tab.ask("A colour");
    await tab.shows("user: A colour", "assistant: Red.");
    await tab.regenerate(0);
    await tab.shows("user: A colour", "assistant: Green.");
    await tab.press("Previous");
    await tab.agrees("user: A colour", "assistant: Red.");
  });

  it("stops an answer at a reload, and keeps what it had said", async () => {
    const story = slowAnswer("Once upon", " a time");
    const tab = await open(story);
    await tab.ask("A story");
    await tab.shows("user: A story", "assistant: Once upon");
    await tab.page.reload();
    await story.dropped();
    await tab.agrees("user: A story", "assistant: Once upon");
  });

  it("shows the answer so far in a second tab, and leaves it running when that tab closes", async () => {
    const story = slowAnswer("Once upon", " a time");
    const first = await open(story);
    await first.ask("A story");
    await first.shows("user: A story", "assistant: Once upon");
    const second = await first.another();
    await second.shows("user: A story", "assistant: Once upon");
    await second.page.close();
    story.open();
    await first.agrees("user: A story", "assistant: Once upon a time");
  });

  it("tells the model of a browser tool's error", async () => {
    const tab = await open(locate("c1"), "I cannot tell.");
    tab.position.resolve({ message: "The user said no." });
    await tab.ask("Where am I?");
    await tab.agrees("user: Where am I?", /^locate: .*The user said no/, "assistant: I cannot tell.");
    expect([tab.position.asked, tab.posts.length]).to.deep.equal([1, 3]);
  });

  it("takes an approval after a reload in the midst of a browser tool, and answers", async () => {
    const tab = await open([refund("c1"), locate("c2")], "Done.");
    await tab.ask("Do both");
    await tab.isLocating();
    await tab.page.reload();
    await tab.press("Approve");
    await tab.agrees("user: Do both", "refund: Refunded.", UNANSWERED, "assistant: Done.");
    expect([tab.position.asked, tab.posts.length]).to.deep.equal([1, 3]);
  });

  it("goes on after a Stop while a browser tool is running", async () => {
    const tab = await open(locate("c1"));
    await tab.ask("Where am I?");
    await tab.isLocating();
    await tab.stop();
    await tab.agrees("user: Where am I?", /^locate: .*(cancelled|may have had its effect)/);
    expect(tab.given()[1]).to.match(UNANSWERED);
    expect([tab.position.asked, tab.posts.length]).to.deep.equal([1, 2]);
  });
});
