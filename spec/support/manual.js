import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./resources.js";

/** The text of each page of the manual, by its path. */
export const pages = Object.fromEntries(
  ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)]
    .filter((page) => page.endsWith(".md"))
    .map((page) => [page, readFileSync(join(root, page), "utf8")]),
);

/** Every fenced sample in the manual. */
export const samples = Object.entries(pages).flatMap(([page, text]) =>
  [...text.matchAll(/^```(\w*)\n(.*?)^```/gms)].map(([, language, code]) => ({ page, language, code })),
);

export const sampleWith = (text) => samples.find(({ code }) => code.includes(text)).code;
