import { expect } from "chai";
import { toAgUiMessages } from "run-output-stream/ag-ui";
import { openPages } from "../support/chat-pages.js";
import { EVERYTHING } from "../support/observe.js";
import { call, emit, fail, makeTool } from "../support/script.js";

const breaks = fail(Object.assign(new Error("busy"), { status: 503 }));
const thinks = emit({ type: "model", event: { type: "response.reasoning_text.delta", delta: "Hm." } });

describe("an AG-UI client that goes back to a branch", () => {
  for (const [what, scripts, kept] of [
    ["a call", [[call("pay", "c1")], [breaks]], ["call pay", "result paid"]],
    ["reasoning", [[thinks, breaks]], []],
  ]) {
    for (const source of ["streamed", "stored"]) {
      it(`has the model given that branch, if its ${source} answer is only ${what}`, async () => {
        const tools = [makeTool("pay", () => "paid")];
        const setup = await openPages([...scripts, ["B."], ["C."]], { tools }, EVERYTHING, {
          branches: true,
        });
        const page = setup.agUi();
        await page.say("one");
        const first = source === "stored" ? toAgUiMessages(await setup.chats.turns("c")) : page.messages;
        page.setMessages([{ ...first[0], content: "edited" }]);
        await page.play();
        page.setMessages(first);
        await page.say("two");
        expect(setup.input()).to.deep.equal(["user one", ...kept, "user two"]);
      });
    }
  }
});
