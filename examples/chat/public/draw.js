/** Where the log was last scrolled to, and whether it keeps to its end. */
let [lastTop, isFollowing] = [0, true];

/** Draws a chat's turns. It changes only the rows that differ, so a selection and the place in the log stay. */
export function drawTurns(log, turns, toEnd) {
  const gap = log.scrollHeight - log.scrollTop - log.clientHeight;
  // Any move upwards ends the following, however small. Coming back to the end starts it again.
  isFollowing =
    toEnd || gap < 1 || (log.scrollTop >= lastTop && (isFollowing || (log.scrollTop > lastTop && gap < 8)));

  const things = turns.flatMap(({ message, view: { parts, status, error, finishReason } }) => [
    ...(message ? [{ type: "user", text: message.content }] : []),
    ...parts,
    { status, error, finishReason },
  ]);
  while (log.children.length > things.length) log.lastChild.remove();
  for (const [index, thing] of things.entries())
    update(log.children[index] ?? log.appendChild(make("div")), thing);

  if (isFollowing) log.scrollTop = log.scrollHeight;
  lastTop = log.scrollTop;
}

function update(row, thing) {
  if (row.thing === thing) return;
  const [shape, before] = [JSON.stringify({ ...thing, text: undefined }), row.thing?.text ?? ""];
  if (row.shape !== shape || !(thing.text ?? "").startsWith(before) || (thing.text && !before)) {
    row.replaceWith(Object.assign(toRow(thing), { thing, shape }));
    return;
  }
  if (thing.text) row.firstChild.appendData(thing.text.slice(before.length));
  row.thing = thing;
}

/** Returns the row of a user's message, of a part, or of an answer's ending. */
function toRow(thing) {
  if (thing.type === "tool") return toToolRow(thing);
  if (thing.type === "file")
    return Object.assign(make("img"), { src: thing.url, alt: "A generated picture" });
  if (thing.status) return make("div", thing.status, describeEnding(thing));
  const row = make("div", thing.type, thing.text ?? `Handed over to ${thing.name}`);
  for (const { url = "", title, filename } of thing.citations ?? []) {
    const link = /^https?:\/\//i.test(url) && { href: url, target: "_blank", rel: "noreferrer" };
    row.append(Object.assign(make(link ? "a" : "span", "source", title || filename || url), link));
  }
  return row;
}

function toToolRow({ name, arguments: args, state, data, output, approvalId, parts = [] }) {
  const detail = JSON.stringify(state === "running" ? data : output) ?? "";
  const row = make(
    "div",
    `tool ${state}`,
    `${name}(${JSON.stringify(args) ?? ""})\n${state.replace("_", " ")} ${detail}`,
  );
  const card = document.getElementById("card").content.firstElementChild.cloneNode(true);
  if (state === "awaiting_approval") row.append(Object.assign(card, { approvalId }));
  row.append(...parts.map(toRow));
  return row;
}

function describeEnding({ status, error, finishReason }) {
  if (status === "stopped") return "Stopped.";
  const mayBeIncomplete = ["length", "content_filter", "unknown"].includes(finishReason);
  return mayBeIncomplete ? "This answer may be incomplete." : error?.message;
}

/** Content is set as text, so nothing from the model or a tool can become HTML. */
function make(tag, className = "", textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent, dir: "auto" });
}
