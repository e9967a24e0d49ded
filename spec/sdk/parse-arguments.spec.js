import { expect } from "chai";
import { logged, ofType } from "../support/observe.js";
import { call, makeTool, start } from "../support/script.js";

describe("a call's arguments", () => {
  const cases = {
    "a large integer as a decimal string": ['{"id":7311234567890123457}', { id: "7311234567890123457" }],
    "each integer beyond the safe range as a string, at any depth": [
      '{"ids":[9007199254740991, 9007199254740992,{"n":-9007199254740993}]}',
      { ids: [9007199254740991, "9007199254740992", { n: "-9007199254740993" }] },
    ],
    "a fraction and an exponent as numbers": [
      '{"a":0.12345678901234567890,"b":10000000000000000000.5,"c":10000000000000000000e-1}',
      { a: 0.12345678901234568, b: 1e19, c: 1e18 },
    ],
    "digits inside a string as they are": [
      String.raw`{"a":"\" 7311234567890123457 \\","b":7311234567890123457}`,
      { a: '" 7311234567890123457 \\', b: "7311234567890123457" },
    ],
    "invalid JSON as its text": ["{7311234567890123457:1}", "{7311234567890123457:1}"],
  };
  for (const [name, [json, expected]] of Object.entries(cases)) {
    it(`have ${name}`, async () => {
      const { records, last } = await logged(
        start([[call("f", "c1", json)], ["ok"]], { tools: [makeTool("f")] }),
      );
      expect(ofType(records, "tool_call")[0].item.arguments).to.deep.equal(expected);
      expect(last.toolCalls[0].arguments).to.deep.equal(expected);
    });
  }
});
