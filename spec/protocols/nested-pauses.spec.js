import { expect } from "chai";
import { toAgUiMessages } from "run-output-stream/ag-ui";
import { openPages } from "../support/chat-pages.js";
import { asks } from "../support/chats.js";
import { aiVersions, toolParts } from "../support/front-ends.js";
import { until } from "../support/observe.js";
import { ask, subAgent } from "../support/script.js";

const choices = [false, true].flatMap((emitToolCalls) =>
  [false, true].flatMap((emitToolOutputs) =>
    [false, true].map((emitToolProgress) => ({ emitToolCalls, emitToolOutputs, emitToolProgress })),
  ),
);

/** The sub-agent of a sub-agent asks for two approvals, one after the other. */
function open(options) {
  const deep = subAgent("deep", [["Hm.", ask("pay", "d1")], [ask("pay", "d2")], ["Paid."]], {
    tools: [asks()],
  });
  const clerk = subAgent("clerk", [[ask("deep", "m1")], ["Told."]], { tools: [deep] });
  return openPages([[ask("clerk", "c1")], ["Done."]], { tools: [clerk] }, options);
}

describe("two approvals in the sub-agent of a sub-agent", () => {
  for (const options of choices) {
    const emitted =
      Object.keys(options)
        .filter((name) => options[name])
        .join(", ") || "no event";

    it(`leave useChat with the calls of the stored turn, with ${emitted}`, async () => {
      const setup = await open(options);
      const page = await setup.useChat(aiVersions["ai 7"]);
      await page.sendMessage({ text: "one" });
      for (const [approved, status] of [
        [false, "approval_required"],
        [true, "completed"],
      ]) {
        const { approval } = toolParts(page.lastMessage).find(({ state }) => state === "approval-requested");
        const posts = setup.posts.length;
        await page.addToolApprovalResponse({ id: approval.id, approved });
        await until(() => setup.posts.length > posts);
        await page.settled(status);
      }
      const callsOf = ({ lastMessage }) =>
        toolParts(lastMessage).map(({ toolCallId, state }) => `${toolCallId} ${state}`);
      expect(callsOf(page)).to.have.members(callsOf(await setup.useChat(aiVersions["ai 7"])));
    });

    it(`leave an AG-UI client with the calls and results of the stored turn, with ${emitted}`, async () => {
      const setup = await open(options);
      const page = setup.agUi();
      await page.say("one");
      for (const approved of [false, true]) {
        const [{ id }] = page.pendingInterrupts;
        await page.play({ resume: [{ interruptId: id, status: "resolved", payload: { approved } }] });
      }
      const drawn = (messages) => messages.map(({ id, content }) => `${id} ${content}`);
      expect(drawn(page.messages)).to.have.members(drawn(toAgUiMessages(await setup.chats.turns("c"))));
    });
  }
});
