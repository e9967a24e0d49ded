// This file is CommonJS for `__filename`. `import.meta` is a syntax error where a tool turns us into CommonJS.

const installedSdk = {
  /** Returns the version of `@openai/agents`, without loading it. A bundle may have no package.json to ask. */
  version(): string | undefined {
    try {
      // A bundler leaves this `require` alone, since it does not see where it comes from.
      const load = process.getBuiltinModule("node:module").createRequire(__filename);
      const entryPoint = load.resolve("@openai/agents");
      return load(`${entryPoint}/../../package.json`).version;
      /* c8 ignore next 3: a bundle's coverage is not measured */
    } catch {
      return undefined;
    }
  },
};

export = installedSdk;
