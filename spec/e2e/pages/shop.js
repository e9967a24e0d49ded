import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { useChromium } from "../../support/browser.js";
import { response, startProvider } from "../../support/provider.js";
import { defer } from "../../support/resources.js";
import { deferred } from "../../support/script.js";

const PATIENCE_MS = 30_000;

const call = (name, call_id, args) => ({
  ...{ type: "function_call", id: `fc_${call_id}`, status: "completed" },
  ...{ name, call_id, arguments: JSON.stringify(args) },
});
export const refund = (id, order = 1042, dollars = 50) => call("refund", id, { order, dollars });
export const locate = (id) => call("locate", id, {});

/** An answer that says `begin`, and goes on with `rest` and `calls` once the test calls `open`. */
export function slowAnswer(begin, rest, ...calls) {
  const opened = deferred();
  let held;
  const [created, delta, completed] = response(begin + rest, ...calls);
  const wait = (res) => {
    held = res;
    return Promise.race([opened.promise, once(res, "close")]);
  };
  return {
    events: [created, { ...delta, delta: begin }, wait, { ...delta, delta: rest }, completed],
    reached: () => eventually(() => expect(held, "the request to the model").not.to.equal(undefined)),
    open: opened.resolve,
    dropped: () =>
      eventually(() => expect(held.destroyed, "the server has hung up on the model").to.equal(true)),
  };
}

/** A request that the provider refuses. */
export const refusedByProvider = {
  events: (res) =>
    res.writeHead(400, { "content-type": "application/json" }).write('{"error":{"message":"secret"}}'),
};

/** Calls `check` until it passes, and throws its last failure if it never does. */
export async function eventually(check, patienceMs = PATIENCE_MS) {
  for (const end = Date.now() + patienceMs; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

/** Asserts that each line is the string, or matches the pattern, in the same place. */
function expectLines(lines, expected, what) {
  const matched = expected.map((each, n) =>
    each instanceof RegExp && each.test(lines[n]) ? lines[n] : each,
  );
  expect(lines, what).to.deep.equal(matched);
}

/** Restates a request to the model as lines, with each call beside its result. */
function linesOf(input) {
  const textOf = (content) =>
    typeof content === "string" ? content : content.map(({ text }) => text).join("");
  return input.flatMap(({ type, role, content, name, call_id }) => {
    if (role) return `${role}: ${textOf(content).trim()}`;
    if (type !== "function_call") return [];
    const results = input.filter((item) => item.type === "function_call_output" && item.call_id === call_id);
    return `${name}: ${results.map(({ output }) => textOf(output)).join(" AND ")}`;
  });
}

/**
 * Returns the function that gives the server a model with these answers, and opens a tab on it.
 * `serveWith` comes from `useServer`, and `frontEnd` knows the page's elements.
 */
export function useShop(serveWith, frontEnd) {
  const openPage = useChromium();

  return async (...given) => {
    const answers = given.map((answer) => answer.events ?? response(...[answer].flat()));
    const { baseURL, requests } = await startProvider(answers);
    const url = serveWith(baseURL);
    /** The browser's question for the user's position, in any tab. It waits until the test answers it. */
    const position = { asked: 0, ...deferred() };

    async function openTab(address) {
      const page = await openPage("about:blank");
      page.setDefaultTimeout(PATIENCE_MS);
      const [outside, posts] = [[], []];
      await page.route(
        ({ hostname }) => hostname !== "127.0.0.1",
        (route) => outside.push(route.request().url()) && route.abort(),
      );
      defer(() => expect(outside, "requests to other hosts").to.deep.equal([]));
      page.on("request", (request) => frontEnd.isSend(request) && posts.push(request));
      await page.exposeFunction("findPosition", () => ++position.asked && position.promise);
      await page.addInitScript(() => {
        navigator.geolocation.getCurrentPosition = async (resolve, reject) => {
          const answer = await window.findPosition();
          (answer.coords ? resolve : reject)(answer);
        };
      });
      await page.goto(address);

      const tab = {
        ...{ page, posts, position },
        ...frontEnd.controls(page),
        refusalPrefix: frontEnd.refusalPrefix ?? "",
        /** What the model was given in its latest request. */
        given: () => linesOf(requests.at(-1).body.input),
        another: () => openTab(page.url()),
        press: (name) => page.getByRole("button", { name, exact: true }).first().click(),
        /** Waits until the conversation on the page is these lines. */
        shows: (...expected) => eventually(async () => expectLines(await tab.lines(), expected, "the page")),
        /** Waits until the page has asked for the user's position. */
        isLocating: () => eventually(() => expect(position.asked, "questions for the position").to.equal(1)),
        /** Asserts that the page shows these lines, that the model is given them, and that a reload shows them again. */
        async agrees(...expected) {
          await tab.shows(...expected);
          expect(requests, "requests to the model").to.have.length(answers.length);
          answers.push(response("Goodbye."));
          await tab.ask("That is all");
          const all = [...expected, "user: That is all"];
          await tab.shows(...all, "assistant: Goodbye.");
          expectLines(tab.given(), all, "the model's input");
          if (!frontEnd.opensStoredChats) return;
          await tab.isIdle();
          await page.reload();
          await tab.shows(...all, "assistant: Goodbye.");
          expect(await page.getByRole("button", { name: "Approve" }).count(), "open approvals").to.equal(0);
        },
      };
      return tab;
    }
    return openTab(url);
  };
}
