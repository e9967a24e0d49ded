// A process that logs one run whose tool returns many rows: log-rows.js <path> <rows>
import { setTracingDisabled } from "@openai/agents";
import { openRunLog } from "run-output-stream";
import { call, makeTool, start } from "./script.js";

setTracingDisabled(true);
const [path, length] = process.argv.slice(2);
const toRow = (_, id) => ({
  id,
  name: `Customer ${id}`,
  total: id / 4,
  paid: id % 3 === 0,
  when: "2026-01-01",
});
const log = openRunLog(path);
await log.write(
  await start([[call("query", "c1")], ["ok"]], {
    tools: [makeTool("query", () => Array.from({ length }, toRow))],
  }),
);
await log.close();
