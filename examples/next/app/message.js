export const control = { font: "inherit", minHeight: 44, padding: "0 1rem", flexShrink: 0 };

const STATES = {
  "approval-requested": "needs approval",
  "output-available": "done",
  "output-error": "did not finish",
  "output-denied": "not run",
};

/** One message. `decide` is set while its approvals can be answered. */
export function Message({ message: { role, parts, metadata }, decide }) {
  const ending = metadata?.error?.reason === "cancel" ? "Stopped." : metadata?.error?.message;
  return (
    <section aria-label={role} style={{ fontWeight: role === "user" ? "bold" : undefined }}>
      {parts.map((part, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: parts are only ever appended
        <Part key={index} part={part} decide={decide} />
      ))}
      {ending && <p role="status">{ending}</p>}
    </section>
  );
}

function Part({ part: { type, text, input, state, approval }, decide }) {
  if (type === "text") {
    return (
      <p dir="auto" style={{ whiteSpace: "pre-wrap" }}>
        {text}
      </p>
    );
  }
  if (!type.startsWith("tool-")) return null;
  const button = (label, approved) => (
    <button
      type="button"
      onClick={() => decide({ id: approval.id, approved })}
      style={{ ...control, marginLeft: 8 }}
    >
      {label}
    </button>
  );
  const isAsking = state === "approval-requested" && decide;
  return (
    <p>
      <code>{`${type.slice("tool-".length)}(${JSON.stringify(input)}): ${STATES[state] ?? "running"}`}</code>
      {isAsking && button("Approve", true)}
      {isAsking && button("Reject", false)}
    </p>
  );
}
