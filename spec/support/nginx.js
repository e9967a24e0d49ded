import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "./observe.js";
import { defer, freePort, tempPath } from "./resources.js";

/** Starts nginx, with its default buffering and a read timeout of one second, in front of an upstream for each path. */
export async function startNginx(upstreams) {
  const [folder, host] = [tempPath(), `127.0.0.1:${await freePort()}`];
  const temps = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (name) => `${name}_temp_path ${name};`,
  );
  const locations = Object.entries(upstreams).map(
    ([path, url]) => `location ${path} { proxy_pass ${url}/; }`,
  );
  writeFileSync(
    join(folder, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; events {}
     http { access_log off; proxy_read_timeout 1s; ${temps.join(" ")}
       server { listen ${host}; location = /ready { return 204; } ${locations.join(" ")} } }`,
  );
  const nginx = spawn(process.env.NGINX ?? "nginx", ["-p", folder, "-c", "nginx.conf", "-e", "error.log"]);
  await once(nginx, "spawn");
  defer(() => nginx.kill() && once(nginx, "exit"));
  await until(() => fetch(`http://${host}/ready`).catch(() => false));
  return `http://${host}`;
}
