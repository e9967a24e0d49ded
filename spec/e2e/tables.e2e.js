import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { openRunLog } from "run-output-stream";
import { sampleWith, scratch, writeSample } from "../support/manual.js";
import { parseLines } from "../support/observe.js";
import { execute, node } from "../support/process.js";
import { call, fail, makeTool, start } from "../support/script.js";

const PYTHON = process.env.READERS_PYTHON ?? "python3";
const HALF_AN_EMOJI = "ok 🎉".slice(0, 4);

/** For each tool: its call with no setting, and how to turn what it has loaded into a list of rows. */
const TOOLS = {
  duckdb: {
    plainly: "duckdb.read_json('rows.ndjson')",
    toList: "[dict(zip(rows.columns, values)) for values in rows.fetchall()]",
  },
  pandas: {
    plainly: "pandas.read_json('rows.ndjson', lines=True)",
    toList: "json.loads(rows.to_json(orient='records'))",
  },
  "pyarrow.json": { plainly: "pyarrow.json.read_json('rows.ndjson')", toList: "rows.to_pylist()" },
  polars: { plainly: "polars.read_ndjson('rows.ndjson')", toList: "rows.to_dicts()" },
};

const OUTAGE = Object.assign(new Error(HALF_AN_EMOJI), { status: 503 });
const failedRun = () => start([[fail(OUTAGE)]]);
const completedRun = (answer) =>
  start([[call("f", "c1")], [answer]], { tools: [makeTool("f", () => HALF_AN_EMOJI)] });

/** Makes rows.ndjson by the manual's recipe: more runs like the first than any tool looks at, and then the last. */
async function writeRows(startFirst, startLast) {
  const cwd = scratch();
  const path = join(cwd, "runs.ndjson");
  const log = openRunLog(path);
  await log.write(await startFirst(), { runId: "first", meta: { user: "u7" } });
  // Copies of a real run, since running so many would take long.
  appendFileSync(path, readFileSync(path, "utf8").repeat(25_000));
  await log.write(await startLast(), { runId: "last", meta: { user: "u8" } });
  await log.close();

  writeSample('createWriteStream("rows.ndjson"', cwd);
  expect(await node(["sample.js"], { cwd })).to.include({ code: 0, stderr: "" });
  const rows = parseLines(readFileSync(join(cwd, "rows.ndjson")));
  return { cwd, expected: summarize(rows.length, rows[0], rows.at(-1)) };
}

/** Each tool has its own type for a time. */
const summarize = (count, first, last) => ({
  count,
  first: { ...first, startedAt: Boolean(first.startedAt) },
  last: { ...last, startedAt: Boolean(last.startedAt) },
});

/** Runs Python code that loads `rows`. Returns what it has loaded, or its error. */
async function load(tool, code, cwd) {
  const print = `import json
found = ${TOOLS[tool].toList}
print(json.dumps([len(found), found[0], found[-1]], default=str))`;
  const { code: exitCode, stdout, stderr } = await execute(PYTHON, ["-c", `${code}\n${print}`], { cwd });
  return exitCode === 0 ? summarize(...JSON.parse(stdout)) : { error: stderr || exitCode };
}

const loadPlainly = (tool, cwd) => load(tool, `import ${tool}\nrows = ${TOOLS[tool].plainly}`, cwd);

describe("a long file of rows", () => {
  it("loads in each tool with no setting, where its only failure is its last row", async () => {
    const { cwd, expected } = await writeRows(() => completedRun(HALF_AN_EMOJI), failedRun);
    expect(expected.first).to.include({ finalOutput: "ok \ufffd", errorCode: "", totalTokens: 10 });
    expect(expected.last).to.include({ errorMessage: "ok \ufffd", retryable: true });
    for (const tool of Object.keys(TOOLS)) expect(await loadPlainly(tool, cwd), tool).to.deep.equal(expected);
  }).timeout(180_000);

  it("loads by the manual's line for each tool, where its only answer is its last row and looks like a number", async () => {
    const { cwd, expected } = await writeRows(failedRun, () => completedRun("007"));
    for (const tool of Object.keys(TOOLS)) {
      expect(await load(tool, sampleWith(`import ${tool}\n`), cwd), tool).to.deep.equal(expected);
    }

    // The manual says why each setting is there.
    expect((await loadPlainly("duckdb", cwd)).last.finalOutput).to.equal('"007"');
    expect((await loadPlainly("pandas", cwd)).last.finalOutput).to.equal(7);
    expect((await loadPlainly("polars", cwd)).error).to.include("NULL-typed column");
  }).timeout(180_000);
});
