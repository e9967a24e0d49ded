"use client";

import { useEffect, useRef, useState } from "react";
import { readRunView } from "run-output-stream/client";

const control = { font: "inherit", minHeight: 44, padding: "0 1rem" };

export default function Page() {
  const [view, setView] = useState();
  const stop = useRef();
  // Leaving the page stops the run, too.
  useEffect(() => () => stop.current?.abort(), []);

  async function ask(event) {
    event.preventDefault();
    const body = JSON.stringify({ text: new FormData(event.target).get("text") });
    stop.current = new AbortController();
    const { signal } = stop.current;
    setView({ status: "running", parts: [] });
    try {
      const headers = { "Content-Type": "application/json" };
      const response = await fetch("/api/chat", { method: "POST", headers, body, signal });
      for await (const next of readRunView(response, { signal })) setView(next);
    } catch (error) {
      // Only fetch throws. Once there is a response, the last view tells how the run ended.
      setView({ status: signal.aborted ? "stopped" : "failed", parts: [], error });
    }
  }

  const isRunning = view?.status === "running";
  return (
    <main>
      <form onSubmit={ask} style={{ display: "flex", gap: 8 }}>
        <input
          name="text"
          aria-label="Question"
          placeholder="Ask for a story, or for the password"
          dir="auto"
          required
          style={{ ...control, flex: 1, minWidth: 0 }}
        />
        <button type="submit" disabled={isRunning} style={control}>
          Ask
        </button>
        <button type="button" disabled={!isRunning} onClick={() => stop.current.abort()} style={control}>
          Stop
        </button>
      </form>
      <p role="log" dir="auto" style={{ whiteSpace: "pre-wrap" }}>
        {view?.parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n\n")}
      </p>
      <p role="status">{view?.status === "stopped" ? "Stopped." : view?.error?.message}</p>
    </main>
  );
}
