/** One message. `isLast` and `isBusy` say whether its calls can still change. */
export function Message({ message: { role, parts, metadata }, ...props }) {
  const ending = metadata?.error?.reason === "cancel" ? "Stopped." : metadata?.error?.message;
  return (
    <section aria-label={role}>
      {parts.map((part, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: parts are only ever appended
        <Part key={index} part={part} {...props} />
      ))}
      {ending && <p role="status">{ending}</p>}
    </section>
  );
}

function Part({ part, isLast, isBusy, decide }) {
  const { type, text, url, input, state, approval } = part;
  if (type === "text") return <p dir="auto">{text}</p>;
  // biome-ignore lint/performance/noImgElement: next/image has nothing to optimise in a data: URL
  if (type === "file") return <img src={url} alt="What the model drew" />;
  if (!type.startsWith("tool-")) return null;
  const button = (label, approved) => (
    <button type="button" onClick={() => decide({ id: approval.id, approved })}>
      {label}
    </button>
  );
  const isAsking = state === "approval-requested" && isLast && !isBusy;
  return (
    <p>
      <code>{`${type.slice("tool-".length)}(${JSON.stringify(input) ?? ""}): ${describeCall(part, isLast, isBusy)}`}</code>
      {isAsking && button("Approve", true)}
      {isAsking && button("Reject", false)}
    </p>
  );
}

function describeCall({ state, approval, errorText }, isLast, isBusy) {
  if (state === "output-available") return "done";
  if (state === "output-error") return errorText;
  if (state === "output-denied") return "not run";
  // A new message ends the turn before it, and with that its approvals.
  if (state === "approval-requested") return isLast ? "needs approval" : "not run";
  if (state === "approval-responded" && isLast) return approval.approved ? "approved" : "rejected";
  if (state === "approval-responded") return "not run";
  if (state === "input-streaming" && isLast && isBusy) return "preparing";
  if (state === "input-available" && isLast && isBusy) return "running";
  return "result unknown";
}
