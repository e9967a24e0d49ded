const LEFT_OUT = "The model no longer has this message, or a result in its answer.";

/** Where the log was last scrolled to. */
let lastTop = 0;
/** Whether the log keeps to its end as it grows. */
let isFollowing = true;

/** Draws a chat's turns. It changes only the rows that differ, so a selection and the place in the log stay. */
export function drawTurns(log, turns, toEnd) {
  isFollowing = toEnd || wantsToFollow(log);

  const items = turns.flatMap(itemsOf);
  while (log.children.length > items.length) log.lastChild.remove();
  while (log.children.length < items.length) log.append(make("div"));
  for (const [index, item] of items.entries()) update(log.children[index], item);

  if (isFollowing) log.scrollTop = log.scrollHeight;
  lastTop = log.scrollTop;
}

/** Any move upwards ends the following, however small. Coming back to the end starts it again. */
function wantsToFollow(log) {
  const gap = log.scrollHeight - log.scrollTop - log.clientHeight;
  if (gap < 1) return true;
  if (log.scrollTop < lastTop) return false;
  const hasComeBack = log.scrollTop > lastTop && gap < 8;
  return isFollowing || hasComeBack;
}

/** Returns one item for each row of a turn: its message, a note on that, its parts and its ending. */
function itemsOf({ message, leftOut, view }) {
  const question = message ? [{ type: "user", text: message.content }] : [];
  // The note's row is there even when it is empty, so that the rows after it keep their places.
  const note = { type: "left-out", text: leftOut ? LEFT_OUT : "" };
  const ending = { type: view.status, text: describeEnding(view) };
  return [...question, note, ...view.parts, ending];
}

function describeEnding({ status, error, finishReason }) {
  if (status === "stopped") return "Stopped.";
  const mayBeIncomplete = ["length", "content_filter", "unknown"].includes(finishReason);
  return mayBeIncomplete ? "This answer may be incomplete." : (error?.message ?? "");
}

/** Text that has only grown is added to its row. Any other change makes a new row. */
function update(row, item) {
  if (row.item === item) return;
  const { text = "", ...otherFields } = item;
  const shape = JSON.stringify(otherFields);
  const shownText = row.item?.text ?? "";
  const hasGrown = shownText !== "" && text.startsWith(shownText);
  if (row.shape !== shape || (text !== shownText && !hasGrown)) {
    row.replaceWith(Object.assign(toRow(item), { item, shape }));
    return;
  }
  if (text !== shownText) row.firstChild.appendData(text.slice(shownText.length));
  row.item = item;
}

function toRow(item) {
  if (item.type === "tool") return toToolRow(item);
  if (item.type === "file") return Object.assign(make("img"), { src: item.url, alt: "A generated picture" });
  if (item.type === "agent") return make("div", "agent", `Handed over to ${item.name}`);
  const row = make("div", item.type, item.text);
  row.append(...(item.citations ?? []).map(toSource));
  return row;
}

function toSource({ url = "", title, filename }) {
  const label = title || filename || url;
  if (!/^https?:\/\//i.test(url)) return make("span", "source", label);
  return Object.assign(make("a", "source", label), { href: url, target: "_blank", rel: "noreferrer" });
}

function toToolRow({ name, arguments: args, state, data, output, approvalId, parts = [] }) {
  const call = `${name}(${JSON.stringify(args) ?? ""})`;
  const detail = JSON.stringify(state === "running" ? data : output) ?? "";
  const row = make("div", `tool ${state}`, `${call}\n${state.replace("_", " ")} ${detail}`);
  if (state === "awaiting_approval") {
    const buttons = document.getElementById("card").content.firstElementChild.cloneNode(true);
    buttons.approvalId = approvalId;
    row.append(buttons);
  }
  row.append(...parts.map(toRow));
  return row;
}

/** Content is set as text, so nothing from the model or a tool can become HTML. */
function make(tag, className = "", textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent, dir: "auto" });
}
