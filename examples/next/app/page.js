import { connection } from "next/server";
import { Chat } from "./chat.js";

export default async function Page() {
  // LIVE is read when the server runs, and not when it is built.
  await connection();
  return (
    <main>
      <h1>Help desk</h1>
      {process.env.LIVE !== "1" && (
        <p>The model is scripted. Try “order”, “refund”, “story”, “picture”, “time zone” or “fail”.</p>
      )}
      <Chat />
    </main>
  );
}
