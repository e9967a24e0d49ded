// A process that writes runs to a log: log-writer.js <path> <name> <runs> <characters> [hang]
import { setTracingDisabled } from "@openai/agents";
import { openRunLog } from "run-output-stream";
import { call, makeTool, start } from "./script.js";

setTracingDisabled(true);
const [path, name, runs, characters, hang] = process.argv.slice(2);
const log = openRunLog(path === "-" ? process.stdout : path);
const tools = [makeTool("fill", () => "x".repeat(characters))];

for (let index = 0; index < runs; index++) {
  await log.write(await start([[call("fill", "c1")], ["ok"]], { tools }), { runId: `${name}${index}` });
}
if (hang) {
  const forever = () => new Promise(() => setInterval(() => {}, 1000));
  await log.write(await start([[forever]]), { runId: "unfinished" });
}
await log.close();
console.error("closed");
