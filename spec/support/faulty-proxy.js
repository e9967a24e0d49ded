import { createServer, request } from "node:http";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { listen } from "./resources.js";

/** Each fault gets the client's response, and `forward`, which sends the request on and resolves with its reply. */
export const faults = {
  pass: async (res, forward) => relay(await forward(), res),
  502: (res) => res.writeHead(502, { "Content-Type": "text/html" }).end("<h1>Bad Gateway</h1>"),
  /** The server never gets the request. */
  hang() {},
  /** The server takes the request, and the client is told that it failed. */
  "lost reply": (res, forward) => forward().then((reply) => reply.destroy() && faults[502](res)),
  /** The server takes the request, and the client hears nothing. */
  "hung reply": (_res, forward) => forward(),
};

/** Returns the fault that holds a request back until `promise` resolves. */
export const heldUntil = (promise) => (res, forward) => promise.then(() => faults.pass(res, forward));

function relay(reply, res) {
  // From Node 24 on, `pipeline` throws if the client has left already.
  if (res.destroyed) return void reply.destroy();
  res.writeHead(reply.statusCode, reply.headers).flushHeaders();
  pipeline(reply, res, () => {});
}

/** Starts a proxy in front of the loopback server at `target`, for the current test. */
export async function startProxy(target) {
  const rules = new Set();
  /** Each request so far, as its method and path. */
  const seen = [];
  const server = createServer(async (req, res) => {
    const line = `${req.method} ${req.url}`;
    const rule = [...rules].find(({ pattern }) => pattern.test(line));
    if (rule && --rule.times === 0) rules.delete(rule);
    const { method, headers } = req;
    try {
      const body = await buffer(req);
      seen.push(line);
      const forward = () =>
        new Promise((resolve, reject) => {
          request(target + req.url, { method, headers, agent: false }, (reply) =>
            resolve(reply.on("error", () => {})),
          )
            .on("error", reject)
            .end(body);
        });
      await (rule?.fault ?? faults.pass)(res, forward);
    } catch {
      faults[502](res);
    }
  });

  /** Gives requests whose "METHOD /path" matches a fault, by name or as a function. Returns what ends that. */
  function fail(pattern, fault, times = Infinity) {
    const rule = { pattern, fault: faults[fault] ?? fault, times };
    rules.add(rule);
    return () => rules.delete(rule);
  }

  return {
    url: await listen(server),
    fail,
    count: (pattern) => seen.filter((line) => pattern.test(line)).length,
    cut: () => server.closeAllConnections(),
    /** Cuts every connection and answers 502, until the function that it returns is called. */
    goAway() {
      server.closeAllConnections();
      return fail(/./, 502);
    },
  };
}
