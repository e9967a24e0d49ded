import { once } from "node:events";
import { connect, createServer } from "node:net";

/**
 * Starts a proxy on loopback in front of the Unix socket at `path`. In the mode "cut" it drops every connection, in
 * "held" it delays their data until the next mode, and in "deaf" it passes a request on and drops the connection in
 * place of the reply. `counts` has the bytes each way, and how often a reply followed a request.
 */
export async function startLoopbackProxy(path) {
  const pairs = new Set();
  const counts = { written: 0, read: 0, roundTrips: 0 };
  let mode = "open";
  const apply = (pair) => {
    for (const socket of pair) {
      if (mode === "cut") socket.destroy();
      else if (mode === "held") socket.pause();
      else socket.resume();
    }
  };
  const server = createServer({ noDelay: true }, (client) => {
    const database = connect(path);
    const pair = [client, database];
    let isAsking = false;
    client.on("data", (data) => {
      counts.written += data.length;
      isAsking = true;
      database.write(data);
    });
    database.on("data", (data) => {
      if (mode === "deaf") return client.destroy();
      counts.read += data.length;
      if (isAsking) counts.roundTrips++;
      isAsking = false;
      client.write(data);
    });
    for (const [index, socket] of pair.entries()) {
      socket.on("error", () => {});
      socket.on("close", () => {
        pair[1 - index].destroySoon();
        pairs.delete(pair);
      });
    }
    pairs.add(pair);
    apply(pair);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const set = (next) => {
    mode = next;
    pairs.forEach(apply);
  };
  const address = { host: "127.0.0.1", port: server.address().port };
  const stop = () => {
    set("cut");
    return server.close();
  };
  return { address, counts, set, stop };
}
