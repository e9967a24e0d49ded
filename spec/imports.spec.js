import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { expect } from "chai";
import { pages } from "./support/manual.js";
import { root } from "./support/resources.js";

const read = (file) => readFileSync(join(root, file), "utf8");
const manifestIn = (folder) => JSON.parse(read(join(folder, "package.json")));

/** An `import` or `export … from` at the start of a line, or a call of `import` or `require`. */
const IMPORT =
  /^(?:(?:import|export)\s[\w\s{},*$]*\sfrom|import) "([^"]+)"|\b(?:import|require)\("([^"]+)"\)/gm;

function sourcesIn(folder) {
  return readdirSync(join(root, folder), { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return /^(node_modules|\..*)$/.test(entry.name) ? [] : sourcesIn(path);
    return /\.[cm]?[jt]sx?$/.test(entry.name) ? [path] : [];
  });
}

/** Returns what a file imports, also for its types alone. */
function importsOf(file) {
  return [...read(file).matchAll(IMPORT)].map(([, declared, called]) => declared ?? called);
}

/** Returns the files of lib/ that one of them imports. */
function filesImportedBy(file) {
  const paths = importsOf(file).filter((path) => path.startsWith("."));
  return paths.map((path) => join(dirname(file), path).replace(/js$/, "ts"));
}

/** Returns the packages that the files in `folder` import and that are not `declared`. */
function undeclaredIn(folder, declared) {
  return sourcesIn(folder).flatMap((file) => {
    const paths = importsOf(file).filter(
      (path) => !/^[./]/.test(path) && !isBuiltin(path) && !path.startsWith("node:"),
    );
    const names = paths.map((path) => path.match(/^(@[^/]+\/)?[^/]+/)[0]);
    return names.filter((name) => !declared(file).includes(name)).map((name) => `${name} in ${file}`);
  });
}

describe("the files of lib/", () => {
  it("have no circle of imports, not even of types", () => {
    const circles = [];
    const visited = new Set();
    function visit(file, path) {
      if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(" > "));
      if (visited.has(file)) return;
      visited.add(file);
      for (const imported of filesImportedBy(file)) visit(imported, [...path, file]);
    }
    for (const file of sourcesIn("lib")) visit(file, []);
    expect(circles).to.deep.equal([]);
  });

  it("import only from the folders that docs/contributing.md lists above their own", () => {
    const order = pages["docs/contributing.md"].match(/(?<=^\| `)[\w-]+(?=\/`)/gm);
    const rankOf = (file) => order.indexOf(file.split("/")[1]);
    for (const file of sourcesIn("lib").filter((path) => dirname(path) !== "lib")) {
      for (const imported of filesImportedBy(file)) {
        expect(rankOf(imported), `${file} imports ${imported}`).to.be.within(0, rankOf(file));
      }
    }
  });
});

describe("package.json", () => {
  const { name, dependencies, peerDependencies, devDependencies } = manifestIn(".");

  it("declares each package that the library imports", () => {
    const declared = Object.keys({ ...dependencies, ...peerDependencies });
    expect(undeclaredIn("lib", () => declared)).to.deep.equal([]);
  });

  it("declares each package that tests and benchmarks import, unless their folder has a package.json", () => {
    function declared(file) {
      const ownFolder = ["spec/e2e/clients", "spec/e2e/pages"].find((folder) =>
        file.startsWith(`${folder}/`),
      );
      const own = ownFolder && manifestIn(ownFolder).dependencies;
      return [name, ...Object.keys({ ...dependencies, ...devDependencies, ...own })];
    }
    expect([...undeclaredIn("spec", declared), ...undeclaredIn("benchmarks", declared)]).to.deep.equal([]);
  });

  it("has lock files that name no registry", () => {
    for (const folder of [".", "spec/e2e/clients", "spec/e2e/pages"]) {
      expect(read(join(folder, "package-lock.json")).match(/"resolved": "http.*/g), folder).to.equal(null);
    }
  });
});
