// npm run chat              a scripted model: no key, no network
// npm run chat -- --live    your OpenAI account
import { join } from "node:path";
import { parseArgs } from "node:util";
import { sqliteStorage } from "run-output-stream/chat";
import { createShop } from "../shop.js";
import { createChatApp } from "./app.js";

const { values } = parseArgs({ options: { live: { type: "boolean" } } });
const file = process.env.CHATS_DB ?? join(import.meta.dirname, "chats.db");
const sqlite = process.getBuiltinModule("node:sqlite");
const db = sqlite && new sqlite.DatabaseSync(file);
// `sqliteStorage` needs the SQLite of Node 22.16. Without it, the chats last as long as the process.
const hasSqlite = db?.isTransaction !== undefined;
const storage = hasSqlite ? sqliteStorage(db) : new Map();

const app = createChatApp(createShop(values), { storage });
const server = app.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", (error) => {
  if (error) {
    console.error(`${error.message}. Choose another port with PORT.`);
    process.exit(1);
  }
  console.log(
    `Open http://127.0.0.1:${server.address().port} (chats are kept in ${hasSqlite ? file : "memory"})`,
  );
});
