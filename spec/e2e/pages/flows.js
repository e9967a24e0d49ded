import { expect } from "chai";
import { locate, refund, refusedByProvider, slowAnswer } from "./shop.js";

const SENTENCE = /^[A-Z][\w ',.]+\.$/;
export const OSLO = { coords: { latitude: 59.9, longitude: 10.7 } };
const LOCATED = "locate: 59.9, 10.7";
// A page and the model are told of these in different words.
const REJECTED = /^refund: .*(denied|rejected|not approved)/;
const NOT_RUN = /^refund: ($|.*(denied|not run|No result has reached|not approved))/;
const FAILED = /^refund: An error occurred while running the tool/;
export const UNANSWERED = /^locate: ($|.*(may have had its effect|not known|No result has reached))/;

/** What a user does with the buttons that both front ends have. `open` comes from `useShop`. */
export function conversationFlows(open) {
  it("answers, and runs a tool on the server", async () => {
    const tab = await open(["One moment.", refund("c1", 1042, 5)], "Done.");
    await tab.ask("Refund $5");
    await tab.agrees("user: Refund $5", "assistant: One moment.", "refund: Refunded.", "assistant: Done.");
    expect(tab.posts).to.have.length(2);
  });

  it("runs a call that the user approves", async () => {
    const tab = await open(refund("c1"), "Done.");
    await tab.ask("Refund");
    await tab.press("Approve");
    await tab.agrees("user: Refund", "refund: Refunded.", "assistant: Done.");
    expect(tab.posts).to.have.length(3);
  });

  it("does not run a call that the user rejects", async () => {
    const tab = await open(refund("c1"), "As you wish.");
    await tab.ask("Refund");
    await tab.press("Reject");
    await tab.agrees("user: Refund", REJECTED, "assistant: As you wish.");
    expect(tab.posts).to.have.length(3);
  });

  it("shows the error of a refund that fails after its approval", async () => {
    const tab = await open(refund("c1", 7), "Sorry.");
    await tab.ask("Refund");
    await tab.press("Approve");
    await tab.agrees("user: Refund", FAILED, "assistant: Sorry.");
  });

  it("drops an approval if the user sends a message in place of a decision", async () => {
    const tab = await open(refund("c1"), "Fine.");
    await tab.ask("Refund");
    await tab.page.getByRole("button", { name: "Approve" }).waitFor();
    await tab.ask("Never mind");
    await tab.agrees("user: Refund", NOT_RUN, "user: Never mind", "assistant: Fine.");
  });

  it("stops the model at Stop, and takes the next message at once", async () => {
    const story = slowAnswer("Once upon", " a time");
    const tab = await open(story, "Hello.");
    await tab.ask("A story");
    await tab.shows("user: A story", "assistant: Once upon");
    await tab.stop();
    await tab.ask("Hi");
    await story.dropped();
    await tab.agrees("user: A story", "assistant: Once upon", "user: Hi", "assistant: Hello.");
  });

  it("regenerates the last answer", async () => {
    const tab = await open("Red.", "Green.");
    await tab.ask("A colour");
    await tab.shows("user: A colour", "assistant: Red.");
    await tab.regenerate(0);
    await tab.agrees("user: A colour", "assistant: Green.");
  });

  it("regenerates an earlier answer, and forgets what followed it", async () => {
    const tab = await open("Red.", "Seven.", "Green.");
    await tab.ask("A colour");
    await tab.shows("user: A colour", "assistant: Red.");
    await tab.ask("A number");
    await tab.shows("user: A colour", "assistant: Red.", "user: A number", "assistant: Seven.");
    await tab.regenerate(0);
    await tab.agrees("user: A colour", "assistant: Green.");
  });

  for (const [which, index, kept] of [
    ["first", 0, []],
    ["second", 1, ["user: A colour", "assistant: Red."]],
  ]) {
    it(`keeps from the model what the user takes back by editing the ${which} message`, async () => {
      const tab = await open("Red.", "Noted.", "Oak.");
      await tab.ask("A colour");
      await tab.shows("user: A colour", "assistant: Red.");
      await tab.ask("My secret");
      await tab.shows("user: A colour", "assistant: Red.", "user: My secret", "assistant: Noted.");
      await tab.edit(index, "A tree");
      await tab.agrees(...kept, "user: A tree", "assistant: Oak.");
    });
  }

  it("runs a browser tool once, and gives the model its result", async () => {
    const tab = await open(locate("c1"), "In Oslo.");
    tab.position.resolve(OSLO);
    await tab.ask("Where am I?");
    await tab.agrees("user: Where am I?", LOCATED, "assistant: In Oslo.");
    expect([tab.position.asked, tab.posts.length]).to.deep.equal([1, 3]);
  });

  it("shows a run's failure as a sentence without the provider's text, and goes on", async () => {
    const tab = await open(refusedByProvider, "Hello.");
    await tab.ask("Something odd");
    expect(await tab.page.getByRole("alert").textContent())
      .to.match(SENTENCE)
      .and.not.include("secret");
    await tab.ask("Hi");
    await tab.shows("user: Something odd", "user: Hi", "assistant: Hello.");
  });

  it("shows a refusal as a sentence, and goes on without the message", async () => {
    const tab = await open("Hello.");
    await tab.ask("x".repeat(100_001));
    const refusal = await tab.page.getByRole("alert").textContent();
    expect(refusal.replace(tab.refusalPrefix, "")).to.match(
      /^[^<{:\n]+ at most 100,?000 characters[^<{:\n]*\.$/,
    );
    await tab.ask("Hi");
    await tab.shows(/^user: x+$/, "user: Hi", "assistant: Hello.");
    expect(tab.given()).to.deep.equal(["user: Hi"]);
    expect(await tab.page.getByRole("alert").count()).to.equal(0);
  });
}

/** What a user does with a page that can open a stored chat. */
export function storedFlows(open) {
  it("shows a generated picture, also after a reload", async () => {
    const result =
      "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    const tab = await open([
      { type: "image_generation_call", id: "ig", status: "completed", result },
      "Here.",
    ]);
    const picture = tab.page.locator(`img[src="data:image/png;base64,${result}"]`);
    await tab.ask("Draw");
    await picture.waitFor();
    await tab.isIdle();
    await tab.page.reload();
    await picture.waitFor();
  });

  it("shows an approval again after a reload, and takes the decision", async () => {
    const tab = await open(["Let me see.", refund("c1", 1042, 5)], refund("c2"), "Done.");
    await tab.ask("Refund");
    await tab.page.getByRole("button", { name: "Approve" }).waitFor();
    await tab.page.reload();
    await tab.press("Approve");
    await tab.agrees(
      ...[
        "user: Refund",
        "assistant: Let me see.",
        "refund: Refunded.",
        "refund: Refunded.",
        "assistant: Done.",
      ],
    );
    expect(tab.posts).to.have.length(3);
  });

  it("opens a stored chat in another tab, where the model has used one call id twice, and goes on", async () => {
    const first = await open(refund("c1", 1042, 5), "Done.", refund("c1", 7, 5), "Sorry.");
    const lines = ["user: Refund", "refund: Refunded.", "assistant: Done."];
    await first.ask("Refund");
    await first.shows(...lines);
    await first.ask("Another");
    lines.push("user: Another", FAILED, "assistant: Sorry.");
    await first.shows(...lines);
    await first.isIdle();
    await (await first.another()).agrees(...lines);
  });

  it("refuses in a plain sentence a message from a second tab while the first is being answered", async () => {
    const story = slowAnswer("Once upon", " a time");
    const first = await open(story);
    const second = await first.another();
    await second.isIdle();
    await first.ask("A story");
    await first.shows("user: A story", "assistant: Once upon");
    await second.ask("Hi");
    expect(await second.page.getByRole("alert").textContent()).to.match(SENTENCE);
    story.open();
    await first.agrees("user: A story", "assistant: Once upon a time");
  });

  it("refuses a message from a second tab that is out of date, and keeps the turn that it has not seen", async () => {
    const first = await open("Red.", "Seven.");
    const lines = ["user: A colour", "assistant: Red."];
    await first.ask("A colour");
    await first.shows(...lines);
    const second = await first.another();
    await second.shows(...lines);
    await second.isIdle();
    await first.ask("A number");
    lines.push("user: A number", "assistant: Seven.");
    await first.shows(...lines);
    await second.ask("Hi");
    expect(await second.page.getByRole("alert").textContent()).to.match(SENTENCE);
    await second.page.reload();
    await second.agrees(...lines);
  });

  it("runs an approved call once if a second tab approves it too", async () => {
    const first = await open(refund("c1"), "Done.");
    await first.ask("Refund");
    await first.page.getByRole("button", { name: "Approve" }).waitFor();
    const second = await first.another();
    await second.page.getByRole("button", { name: "Approve" }).waitFor();
    await first.press("Approve");
    await first.shows("user: Refund", "refund: Refunded.", "assistant: Done.");
    await second.press("Approve");
    await second.agrees("user: Refund", "refund: Refunded.", "assistant: Done.");
  });
}

/** What a user does with a tool that runs in the page. */
export function browserToolFlows(open) {
  it("does not run a browser call whose arguments are not valid", async () => {
    const tab = await open({ ...locate("c1"), arguments: "[]" }, "I cannot tell.");
    await tab.ask("Where am I?");
    await tab.agrees("user: Where am I?", /^locate: .+/, "assistant: I cannot tell.");
    expect([tab.position.asked, tab.posts.length]).to.deep.equal([0, 2]);
  });

  for (const [when, begin] of [
    ["during", "You are"],
    ["before", ""],
  ]) {
    it(`neither runs a browser tool again nor posts again after a Stop ${when} the answer to its result`, async () => {
      const answer = slowAnswer(begin, " in Oslo.");
      const tab = await open(locate("c1"), answer);
      const lines = ["user: Where am I?", LOCATED, ...(begin ? [`assistant: ${begin}`] : [])];
      tab.position.resolve(OSLO);
      await tab.ask("Where am I?");
      await answer.reached();
      await tab.shows(...lines);
      await tab.stop();
      await answer.dropped();
      await tab.agrees(...lines);
      expect([tab.position.asked, tab.posts.length]).to.deep.equal([1, 3]);
    });
  }

  it("does not run a browser tool in a second tab that opens while the first is running it", async () => {
    const first = await open(locate("c1"), "In Oslo.");
    await first.ask("Where am I?");
    await first.isLocating();
    const second = await first.another();
    await second.shows("user: Where am I?", UNANSWERED);
    await second.isIdle();
    first.position.resolve(OSLO);
    await first.agrees("user: Where am I?", LOCATED, "assistant: In Oslo.");
    expect([first.position.asked, second.posts.length]).to.deep.equal([1, 0]);
  });

  it("does not run a browser tool again after a reload in its midst, and tells the model that it may have run", async () => {
    const tab = await open(locate("c1"));
    await tab.ask("Where am I?");
    await tab.isLocating();
    await tab.page.reload();
    await tab.agrees("user: Where am I?", UNANSWERED);
    expect([tab.position.asked, tab.posts.length]).to.deep.equal([1, 2]);
  });

  const mixed = [[refund("c1", 1042, 5), refund("c2"), locate("c3")], "All done."];
  const asked = ["user: Do it all", "refund: Refunded.", "refund: ", "locate: "];
  const answered = [...asked.with(2, "refund: Refunded.").with(3, LOCATED), "assistant: All done."];

  it("takes a browser call's result and then an approval, from one response with a server call", async () => {
    const tab = await open(...mixed);
    await tab.ask("Do it all");
    await tab.shows(...asked);
    tab.position.resolve(OSLO);
    await tab.shows(...asked.with(3, LOCATED));
    await tab.isIdle();
    await tab.page.getByRole("button", { name: "Approve" }).waitFor();
    expect(await tab.page.getByRole("alert").allTextContents()).to.deep.equal([]);
    await tab.press("Approve");
    await tab.agrees(...answered);
    expect(tab.position.asked).to.equal(1);
    expect(tab.posts.length).to.be.at.most(4);
  });

  it("takes an approval and then a browser call's result, from one response with a server call", async () => {
    const tab = await open(...mixed);
    await tab.ask("Do it all");
    await tab.shows(...asked);
    await tab.press("Approve");
    await tab.page.getByRole("button", { name: "Approve" }).waitFor({ state: "hidden" });
    tab.position.resolve(OSLO);
    await tab.agrees(...answered);
    expect(tab.position.asked).to.equal(1);
    expect(tab.posts.length).to.be.at.most(4);
  });
}
