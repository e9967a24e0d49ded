import { expect } from "chai";
import { openChats, text } from "./chats.js";
import { collect } from "./observe.js";

/** Plays a turn on chats from the manual, whose agent answers "Hello.", and finds it in `storage`. */
export async function expectKept(chats, storage) {
  await collect(await chats.send("c", text("Hi.")));
  const [{ message, view }] = await openChats([], {}, { storage }).chats.turns("c");
  expect([message.content, view.parts[0].text]).to.deep.equal(["Hi.", "Hello."]);
}
