import { expect } from "chai";
import { cleanItems } from "../../dist/chat/history/clean-items.js";
import { call, message } from "../support/script.js";

const user = (content) => ({ role: "user", content });
const thought = (id, text = "hm") => ({ type: "reasoning", id, content: [{ type: "input_text", text }] });
const result = (callId, output = { type: "text", text: "ok" }, name = "look") => ({
  ...{ type: "function_call_result", status: "completed" },
  ...{ name, callId, output },
});
const withId = (id, item) => ({ ...item, id });
const image = { type: "input_image", image: "data:image/png;base64,AAAA" };
const search = { type: "hosted_tool_call", id: "ws_1", name: "web_search_call" };
const HALF = "😀"[0];

/** Cleans the items, and checks that they are left as they were and that cleaning again changes nothing. */
function clean(...items) {
  const before = structuredClone(items);
  const cleaned = cleanItems(items);
  expect(items).to.deep.equal(before);
  expect(cleanItems(cleaned)).to.have.ordered.members(cleaned);
  return cleaned;
}

const ids = (...items) => clean(...items).map(({ id }) => id);

describe("cleaning a history", () => {
  it("returns sound items themselves", () => {
    const items = [
      { role: "system", content: "Be brief." },
      user([{ type: "input_text", text: " 😀 " }, image]),
      { ...thought("rs_1", ""), providerData: { signature: "abc", score: Number.NaN, none: null } },
      thought("rs_2"),
      search,
      withId("msg_1", message("One moment.")),
      withId("fc_1", call("look-up_2", "c1", '{ "n": 12345678901234567890, "s": "\\ud83d\\ude00" }')),
      result("c1", { type: "image", image: { data: new Uint8Array(3) } }),
      { type: "compaction", id: "cmp_1", encrypted_content: "abc" },
    ];
    expect(clean(...items)).to.have.ordered.members(items);
  });

  it("drops blank parts, and messages that have nothing else", () => {
    const refusal = { ...message(""), content: [{ type: "refusal", refusal: "" }] };
    const blanks = [user(""), user(" \u001f\u0085"), user([]), message("\n\n"), refusal];
    expect(clean(...blanks, user([{ type: "input_text", text: "" }, image]))).to.deep.equal([user([image])]);
  });

  it("puts a note in place of a blank result", () => {
    const blank = { type: "input_text", text: " " };
    for (const output of ["", { type: "text", text: "\n" }, [], [blank]]) {
      expect(clean(call("look", "c1"), result("c1", output))[1].output.text).to.equal(
        "The tool ran and gave no output.",
      );
    }
    expect(clean(call("look", "c1"), result("c1", [blank, image]))[1].output).to.deep.equal([image]);
  });

  it("replaces half a surrogate pair wherever it is", () => {
    const items = (half) => [
      user(`data:${half}`),
      user([{ type: "input_file", file: "data:text/plain,a", filename: half }]),
      thought("rs_1", half),
      { ...call("look", "c1", { [half]: [half] }), providerData: { note: half } },
      call("look", "c2", `{"a":"${half}"}`),
      result("c1", half),
    ];
    expect(clean(...items(HALF))).to.deep.equal(items("\ufffd"));
  });

  it("gives a call an empty object for arguments that are not an object", () => {
    for (const text of ['{"city":"Par', "", "null", "[1]", '"a"', "3"]) {
      expect(clean(call("look", "c1", text))).to.deep.equal([call("look", "c1", "{}")]);
    }
  });

  it("mends a function's name in its call and in its result", () => {
    const cleaned = clean(call("multi.use é", "c1"), result("c1", "ok", "multi.use é"), call("", "c2"));
    expect(cleaned.map(({ name }) => name)).to.deep.equal(["multi_use__", "multi_use__", "_"]);
  });

  it("gives calls that share an id, and their results, ids of their own", () => {
    const step = (...callIds) => [
      ...callIds.map((id) => call("look", id)),
      ...callIds.map((id) => result(id)),
    ];
    expect(clean(...step("c", "c_2"), ...step("c", "c"), ...step("c_3"))).to.deep.equal([
      ...step("c", "c_2"),
      ...step("c_3", "c_4"),
      ...step("c_3_2"),
    ]);
  });

  it("keeps only the first use of an item's id, and of a hosted call", () => {
    const step = [thought("rs_1"), search, withId("a", message("Hi.")), withId("a", call("look", "c1"))];
    expect(ids(...step, result("c1"), thought("rs_2"), search)).to.deep.equal([
      "rs_1",
      "ws_1",
      "a",
      undefined,
      undefined,
    ]);
  });

  it("takes the id off a message or a call whose reasoning may have been filtered out", () => {
    const items = [
      withId("u", user("1")),
      withId("msg_1", message("Hi.")),
      withId("fc_1", call("look", "c1")),
      search,
    ];
    expect(ids(...items)).to.deep.equal(["u", undefined, undefined, "ws_1"]);
  });

  it("keeps the ids of a generated image and its reasoning when a blank message follows", () => {
    const drawn = { type: "hosted_tool_call", id: "ig_1", name: "image_generation_call" };
    expect(ids(thought("rs_1"), drawn, withId("msg_1", message("")))).to.deep.equal(["rs_1", "ig_1"]);
  });

  it("drops a result whose call is gone, but not a program's output", () => {
    const kept = [call("look", "c1"), result("c1"), { type: "program_output", callId: "p1", output: "1" }];
    expect(clean(result("c0"), ...kept, result("c1"))).to.have.ordered.members(kept);
  });

  it("drops reasoning that nothing of the model's follows", () => {
    const items = [
      thought("a"),
      thought("b"),
      user("1"),
      thought("c"),
      message(" "),
      user("2"),
      thought("d"),
    ];
    expect(clean(...items)).to.deep.equal([user("1"), user("2")]);
  });

  it("takes the ids off reasoning and its followers together", () => {
    const [text, look] = [withId("msg_1", message("Hi.")), withId("fc_1", call("look", "c1"))];
    expect(ids(thought("rs_1"), withId("msg_1", message(" ")), look)).to.deep.equal([undefined, undefined]);
    expect(ids(thought("rs_1"), message("Hi."))).to.deep.equal([undefined, undefined]);
    expect(ids(thought("0"), text, thought("0"), look)).to.deep.equal(["0", "msg_1", undefined, undefined]);
    expect(ids(text, thought("rs_1"), text)).to.deep.equal([undefined, undefined, undefined]);
  });
});
