/** Returns the id of the chat in the address. An address without one gets the chat that was open last, or a new one. */
export function chatIdFromAddress() {
  const named = new URLSearchParams(location.search).get("chat") ?? localStorage.chat ?? "";
  const id = /^[\w-]{1,100}$/.test(named) ? named : crypto.randomUUID();
  history.replaceState(null, "", `?chat=${id}`);
  localStorage.chat = id;
  return id;
}

/** The chat that is left keeps its address, so Back returns to it. An answer that is under way goes on. */
export function goToNewChat() {
  location.assign(`?chat=${crypto.randomUUID()}`);
}
