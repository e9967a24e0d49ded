// The types of Node 20 lack this module. spec/e2e/clients/types.ts checks `sqliteStorage` against the real ones.
declare module "node:sqlite" {
  export class DatabaseSync {
    constructor(path: string);
    exec(sql: string): void;
    prepare(sql: string): object;
  }
}
