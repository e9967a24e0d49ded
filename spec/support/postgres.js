import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";

const DEBIAN = "/usr/lib/postgresql";
const NOBODY = 65_534;

/** Debian keeps the server's programs off PATH, in a folder for each version. */
function programOf(name) {
  const folders = existsSync(DEBIAN)
    ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, "bin"))
    : [];
  return join(
    process.env.POSTGRES_BIN ?? folders.findLast((each) => existsSync(join(each, "initdb"))) ?? "",
    name,
  );
}

/** Returns a pool for the PostgreSQL at `{ host, port? }`. */
export const connectPostgres = ({ host, port = 5432 }, options) =>
  new pg.Pool({ host, port, user: "postgres", database: "postgres", ssl: false, ...options }).on(
    "error",
    () => {},
  );

/** Starts a PostgreSQL of its own on a private Unix socket. `crash()` stops it with no checkpoint, and starts it again. */
export async function startPostgres() {
  const dir = mkdtempSync(join(tmpdir(), "run-output-postgres-"));
  // PostgreSQL refuses to run as root.
  const options = { cwd: dir, ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }) };
  if (options.uid) chownSync(dir, NOBODY, NOBODY);
  const settings = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"];
  execFileSync(programOf("initdb"), [...settings, "data"], options);
  let server;
  const launch = () =>
    new Promise((resolve, reject) => {
      server = spawn(programOf("postgres"), ["-D", "data", "-k", dir, "-p", "5432", "-h", ""], {
        ...options,
        stdio: ["ignore", "ignore", "pipe"],
      });
      server.on("error", reject).on("exit", () => reject(new Error("postgres has exited.")));
      server.stderr.on("data", (text) => text.includes("ready to accept") && resolve());
    });
  const halt = () => server.kill("SIGQUIT") && once(server, "exit");
  await launch();
  return {
    host: dir,
    path: join(dir, ".s.PGSQL.5432"),
    crash: () => halt().then(launch),
    async stop() {
      await halt();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
