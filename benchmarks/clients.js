// The HTTP clients of a benchmark, in a process of their own so that their time is not counted.
import { once } from "node:events";
import { Agent, get } from "node:http";

const agent = new Agent({ keepAlive: true, maxFreeSockets: 1000 });

process.on("message", async ({ port, count }) => {
  const visit = async () => {
    const [body] = await once(get({ host: "127.0.0.1", port, agent }), "response");
    await once(body.resume(), "end");
  };
  await Promise.all(Array.from({ length: count }, visit));
  process.send("done");
});
process.on("disconnect", () => agent.destroy());
