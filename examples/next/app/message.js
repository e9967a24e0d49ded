const LEFT_OUT = "The model no longer has this message, or a result in its answer.";

/** One message. `isLast` and `isBusy` say whether its calls can still change. */
export function Message({ message: { role, parts, metadata }, ...props }) {
  const ending = metadata?.error?.reason === "cancel" ? "Stopped." : metadata?.error?.message;
  return (
    <section aria-label={role}>
      {parts.map((part, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: parts are only ever appended
        <Part key={index} part={part} {...props} />
      ))}
      {role === "user" && metadata?.leftOut && <small>{LEFT_OUT}</small>}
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
  // Another tab may have decided a call that this one has left open, so only the server can say how it ended.
  if (!isLast) return state.startsWith("approval-") ? "checking…" : "result unknown";
  if (state === "approval-requested") return "needs approval";
  if (state === "approval-responded") return approval.approved ? "approved" : "rejected";
  if (state === "input-streaming" && isBusy) return "preparing";
  if (state === "input-available" && isBusy) return "running";
  return "result unknown";
}
