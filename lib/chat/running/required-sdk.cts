/** The SDK's CommonJS build. This file is CommonJS too, so that a bundler resolves it as it does the user's `require`. */
const requiredSdk = {
  load: (): unknown => require("@openai/agents"),
  /** A bundle has no such cache. */
  isLoaded(): boolean {
    try {
      return require.resolve("@openai/agents") in require.cache;
      /* c8 ignore next 3: a bundle's coverage is not measured */
    } catch {
      return false;
    }
  },
};

export = requiredSdk;
