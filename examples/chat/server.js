// npm run chat              a scripted model: no key, no network
// npm run chat -- --live    your OpenAI account
import { parseArgs } from "node:util";
import { createShop } from "../shop.js";
import { createChatApp } from "./app.js";

const { values } = parseArgs({ options: { live: { type: "boolean" } } });
const server = createChatApp(createShop(values)).listen(
  Number(process.env.PORT ?? 3000),
  "127.0.0.1",
  (error) => {
    if (!error) return console.log(`Open http://127.0.0.1:${server.address().port}`);
    console.error(`${error.message}. Choose another port with PORT.`);
    process.exitCode = 1;
  },
);
