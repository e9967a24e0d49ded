import { expect } from "chai";
import {
  badRequest,
  boundThinking,
  FAILURES_OF_ALL,
  FAILURES_OF_LENGTH,
  FAILURES_OF_ONE,
  notFound,
  openProviderChat,
  serverError,
} from "../support/failing-providers.js";
import { captureConsole } from "../support/resources.js";
import { makeTool } from "../support/script.js";

const answered = (...requests) => requests.map((count) => ["completed", count]);
const refuses = (word, fail) => (request) => request.text.includes(word) && fail;
const numbered = (count, from = 0) => Array.from({ length: count }, (_, n) => `<${from + n}>`);
const FROZEN = "This account is frozen. Give no refunds.";

describe("a chat on a real client", () => {
  beforeEach(() => void captureConsole());

  for (const [name, provider, fail, isRecognised] of FAILURES_OF_ALL) {
    it(`loses no message or result to ${name}${isRecognised ? ", and asks only once" : ""}`, async () => {
      const chat = openProviderChat(provider, { thinks: true });
      await chat.say("<hello>");
      chat.replies.push({ tool: "book" });
      chat.judge = () => chat.book.runs > 0 && fail;
      const endings = await chat.sayAll("<book>", "<nuts>", "<two>");
      endings.push(await chat.regenerate("<two>"));
      expect(endings.map(([ending]) => ending)).not.to.include("completed");
      const [inBooking, ...later] = endings.map(([, requests]) => requests);
      expect(inBooking).to.equal(2);
      for (const requests of later) expect(requests).to.be.within(isRecognised ? 1 : 2, isRecognised ? 1 : 6);

      chat.judge = () => {};
      expect(await chat.sayAll("<well>")).to.deep.equal(answered(1));
      const all = ["<hello>", "Thought 1.", "<book>", "CODE-1", "<nuts>", "<two>"];
      expect([chat.given(...all), await chat.leftOut(), chat.errors.length]).to.deep.equal([all, [], 4]);
    });

    it(`gives a regenerate the booking's code after ${name}`, async () => {
      const chat = openProviderChat(provider);
      chat.replies.push({ tool: "book" });
      chat.judge = () => chat.book.runs > 0 && fail;
      await chat.say("<book>");
      await chat.regenerate("<book>");
      chat.judge = () => {};
      expect(await chat.regenerate("<book>")).to.deep.equal(["completed", 1]);
      expect([chat.given("CODE-1", "Do not run it again"), chat.book.runs]).to.deep.equal([["CODE-1"], 1]);
    });
  }

  for (const [name, provider, fail, code] of FAILURES_OF_ONE) {
    it(`goes on after ${name}, without that one message`, async () => {
      const chat = openProviderChat(provider);
      chat.judge = refuses("<bad>", fail);
      await chat.say("<nuts>");
      // A refusal is about the message, so there is no try without the turn before.
      expect(await chat.say("<bad>")).to.deep.equal([code, code === "refused" ? 1 : 2]);
      expect(await chat.leftOut()).to.deep.equal([]);
      expect(await chat.sayAll("<a>", "<b>", "<c>")).to.deep.equal(answered(2, 2, 1));
      expect(chat.given("<nuts>", "<bad>", "<a>", "<b>")).to.deep.equal(["<nuts>", "<a>", "<b>"]);
      expect([await chat.leftOut(), chat.errors.length]).to.deep.equal([["<bad>"], 1]);
    });
  }

  it("goes on after a file that the adapter for Claude throws on", async () => {
    const chat = openProviderChat("Claude");
    await chat.say(
      [{ type: "input_file", file: "data:application/zip;base64,AAAA", filename: "a.zip" }],
      "zip",
    );
    expect([await chat.sayAll("<a>", "<b>", "<c>"), await chat.leftOut()]).to.deep.equal([
      answered(2, 2, 1),
      ["zip"],
    ]);
  });

  it("does without a bad result, and keeps the thinking that Claude needs with its call", async () => {
    const chat = openProviderChat("Claude", { thinks: true });
    chat.judge = refuses("CODE-1", badRequest);
    chat.replies.push({ tool: "book" });
    await chat.sayAll("<book>", "<a>");
    const kept = ["<book>", "Thought 1.", "This tool ran"];
    expect([chat.given(...kept), await chat.leftOut()]).to.deep.equal([kept, ["<book>"]]);
  });

  it("keeps the thinking that Claude needs with unanswered calls when the start of the history moves", async () => {
    const chat = openProviderChat("Claude", { thinks: true, maxHistoryTurns: 2 });
    await chat.sayAll(...numbered(4));
    chat.judge = refuses("CODE-1", serverError);
    chat.replies.push({ tool: "book" });
    await chat.say("<book>");
    chat.judge = () => {};
    expect(await chat.sayAll("<a>")).to.deep.equal(answered(1));
    expect(chat.given("Thought 4.", "Thought 5.", "CODE-1")).to.deep.equal(["Thought 5.", "CODE-1"]);
  });

  it("keeps the server's rule through two bad pictures, in every request", async () => {
    const chat = openProviderChat("Responses");
    const picture = [{ type: "input_image", image: "data:image/tiff;base64,AAAA" }];
    await chat.say("<hello>");
    await chat.chats.append("c", [{ role: "system", content: FROZEN }]);
    for (const id of ["one", "two"]) await chat.say(picture, id);
    expect((await chat.sayAll("<a>", "<b>", "<refund>")).at(-1)).to.deep.equal(["completed", 1]);
    expect(chat.requests.slice(1).filter(({ text }) => !text.includes(FROZEN))).to.deep.equal([]);
    expect([chat.given("<hello>"), await chat.leftOut()]).to.deep.equal([["<hello>"], ["one", "two"]]);
  });

  it("moves a system item to the start for Gemini, which takes none later, and loses no turn to it", async () => {
    const chat = openProviderChat("Gemini");
    await chat.say("<hello>");
    await chat.chats.append("c", [{ role: "system", content: FROZEN }]);
    expect(await chat.sayAll("<a>", "<b>", "<c>")).to.deep.equal(answered(2, 2, 1));
    expect([chat.given("<hello>", FROZEN), await chat.leftOut()]).to.deep.equal([["<hello>", FROZEN], []]);
  });

  describe("whose old item goes bad", () => {
    it("does without a reasoning id that is gone, and keeps the reasoning that came later", async () => {
      const chat = openProviderChat("Responses", { thinks: true });
      chat.replies.push({ tool: "book" });
      await chat.say("<book>");
      chat.judge = refuses('"rs_1"', notFound);
      expect(await chat.sayAll("<a>", "<b>", "<c>")).to.deep.equal(answered(2, 2, 1));
      expect(chat.given("<book>", "CODE-1", "fc_1", "rs_3", "rs_4")).to.deep.equal([
        "<book>",
        "CODE-1",
        "rs_3",
        "rs_4",
      ]);
      expect(await chat.leftOut()).to.deep.equal([]);
    });

    it("does without the reasoning of a tool loop that an outage broke off, and keeps its result", async () => {
      const chat = openProviderChat("Responses", { thinks: true });
      chat.replies.push({ tool: "book" });
      chat.judge = () => chat.book.runs > 0 && serverError;
      await chat.say("<book>");
      chat.judge = refuses('"rs_1"', notFound);
      expect(await chat.sayAll("<a>", "<b>", "<c>")).to.deep.equal(answered(2, 2, 1));
      expect([chat.given("CODE-1"), await chat.leftOut()]).to.deep.equal([["CODE-1"], []]);
    });

    it("does without a container that has expired, and still says what ran in it", async () => {
      const chat = openProviderChat("Responses");
      const providerData = {
        type: "code_interpreter_call",
        code: "6 * 7",
        container_id: "cntr_1",
        outputs: [{ type: "logs", logs: "=42" }],
      };
      const annotations = [
        { type: "container_file_citation", container_id: "cntr_1", file_id: "cfile_1" },
        { type: "url_citation", url: "https://example.com/kept" },
      ];
      await chat.chats.append("c", [
        { role: "user", content: "<sum>" },
        {
          type: "hosted_tool_call",
          id: "mcpl_1",
          name: "mcp_list_tools",
          providerData: { type: "mcp_list_tools", server_label: "m", tools: [] },
        },
        {
          type: "hosted_tool_call",
          id: "ci_1",
          name: "code_interpreter_call",
          status: "completed",
          providerData,
        },
        {
          type: "hosted_tool_call",
          id: "ig_1",
          name: "image_generation_call",
          status: "completed",
          output: "PIXELS",
          providerData: { type: "image_generation_call" },
        },
        {
          role: "assistant",
          content: [{ type: "output_text", text: "Done.", providerData: { annotations } }],
        },
      ]);
      await chat.say("<thanks>");
      chat.judge = refuses("cntr_1", badRequest);
      expect(await chat.sayAll("<a>", "<b>", "<c>")).to.deep.equal(answered(2, 2, 1));
      const kept = ["<sum>", "6 * 7", "=42", "example.com/kept", "<thanks>"];
      expect([chat.given(...kept, "mcp_list", "PIXELS"), await chat.leftOut()]).to.deep.equal([kept, []]);
    });

    it("moves from Claude to OpenAI, which does not know Claude's reasoning", async () => {
      const chat = openProviderChat("Claude", { thinks: true });
      chat.replies.push({ tool: "book" });
      await chat.say("<book>");
      chat.moveTo("Responses");
      chat.judge = ({ body }) =>
        body.input.some(({ type, id }) => type === "reasoning" && !/^rs_/.test(id)) && badRequest;
      expect(await chat.sayAll("<a>", "<b>", "<c>")).to.deep.equal(answered(2, 2, 1));
      expect([chat.given("<book>", "CODE-1"), await chat.leftOut()]).to.deep.equal([
        ["<book>", "CODE-1"],
        [],
      ]);
    });

    it("moves to Claude, which refuses another provider's call id", async () => {
      const chat = openProviderChat("Claude");
      const call = { callId: "functions.book:0", name: "book", status: "completed" };
      await chat.chats.append("c", [
        { role: "user", content: "<book>" },
        { type: "function_call", ...call, arguments: "{}", providerData: { anthropic: { itemId: "gone" } } },
        { type: "function_call_result", ...call, output: "CODE-0" },
        { role: "assistant", content: "Booked." },
      ]);
      chat.judge = refuses("functions.book:0", badRequest);
      expect(await chat.sayAll("<a>", "<b>", "<c>")).to.deep.equal(answered(2, 2, 1));
      expect([chat.given("<book>", "CODE-0"), await chat.leftOut()]).to.deep.equal([
        ["<book>", "CODE-0"],
        [],
      ]);
      expect(JSON.stringify(await chat.chats.history("c"))).not.to.include("itemId");
    });
  });

  describe("with Claude's bound thinking", () => {
    function openBound(options) {
      const chat = openProviderChat("Claude", { thinks: true, ...options });
      chat.judge = boundThinking(chat);
      return chat;
    }

    it("never fails for maxHistoryTurns, and has the thinking for as long as it is valid", async () => {
      const chat = openBound({ maxHistoryTurns: 20 });
      await chat.sayAll(...numbered(21));
      expect(chat.given("Thought 1.", "Thought 20.")).to.have.length(2);
      await chat.sayAll(...numbered(21, 21));
      expect([chat.requests.length, chat.errors, chat.given("<20>", "<21>")]).to.deep.equal([
        42,
        [],
        ["<21>"],
      ]);
    });

    it("resumes a pause with the thinking that its call needs, after the start has moved", async () => {
      const tools = [makeTool("pay", () => "PAID", { needsApproval: true })];
      const chat = openBound({ maxHistoryTurns: 1, agent: { tools } });
      await chat.sayAll("<a>", "<b>");
      chat.replies.push({ tool: "pay" });
      await chat.say("<pay>");
      const [{ approvalId }] = chat.lastRecord.interruptions;
      expect(await chat.send({ decisions: [{ approvalId, approved: true }] })).to.deep.equal([
        "completed",
        1,
      ]);
      expect(chat.given("Thought 2.", "Thought 3.", "PAID")).to.deep.equal(["Thought 3.", "PAID"]);
    });

    it("goes on after a change of instructions, with every message", async () => {
      const chat = openBound();
      await chat.sayAll("<a>", "<b>");
      chat.agent = chat.agent.clone({ instructions: "Be brief." });
      expect(await chat.sayAll("<c>", "<d>", "<e>")).to.deep.equal(answered(2, 2, 1));
      expect(chat.given("<a>", "<b>", "Thought 1.", "Thought 3.")).to.deep.equal([
        "<a>",
        "<b>",
        "Thought 3.",
      ]);
    });

    it("does not provoke a failure by giving back a message that was refused by chance", async () => {
      const chat = openBound();
      chat.judge = refuses("<nuts>", FAILURES_OF_ONE.find(([name]) => name === "Claude's refusal")[2]);
      await chat.sayAll("<nuts>", "<a>");
      chat.judge = boundThinking(chat);
      expect([await chat.sayAll("<b>"), chat.given("<nuts>")]).to.deep.equal([answered(1), ["<nuts>"]]);
    });

    it("does not provoke a failure by giving back what a 500 had cost one turn", async () => {
      for (const failures of [1, 2]) {
        const chat = openBound();
        const bound = chat.judge;
        chat.judge = () => serverError;
        await chat.say("<nuts>");
        chat.judge = bound;
        if (failures === 1) await chat.say("<hello>");
        const until = chat.requests.length + 1;
        chat.judge = (request) => (chat.requests.length <= until ? serverError : bound(request));
        expect(await chat.sayAll("<a>", "<b>", "<c>")).to.deep.equal(answered(2, 1, 1));
        expect([chat.given("<nuts>"), await chat.leftOut()]).to.deep.equal([["<nuts>"], []]);
      }
    });
  });

  for (const [name, provider, fail] of FAILURES_OF_LENGTH) {
    it(`goes on past a context that ends in ${name}, with its newest turns and the server's rule`, async () => {
      const chat = openProviderChat(provider);
      chat.judge = ({ text }) => text.match(/<\d+>/g).length > 12 && fail;
      await chat.chats.append("c", [{ role: "system", content: FROZEN }]);
      for (const [index, message] of numbered(30).entries()) {
        expect((await chat.say(message))[0]).to.equal("completed");
        const kept = chat.given(...numbered(30));
        expect(kept).to.deep.equal(numbered(index + 1).slice(-kept.length));
        expect(kept.length).to.be.at.least(Math.min(index + 1, 9));
        expect([await chat.leftOut(), chat.given(FROZEN)]).to.deep.equal([
          numbered(index + 1 - kept.length),
          [FROZEN],
        ]);
      }
      expect(chat.requests.length).to.be.below(42);
    });
  }
});
