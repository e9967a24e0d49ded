import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Destination } from "./destination.js";
import { type OpenFile, openFile } from "./open-file.js";
import { openPipe } from "./open-pipe.js";

/** Appends to whatever is at a path at the time of each write, and opens it anew after a failure. */
export class PathDestination implements Destination {
  readonly #path: string;
  #opening: Promise<OpenFile> | undefined;

  constructor(path: string | URL) {
    // Absolute, so that a later chdir is not taken for a rotation.
    this.#path = path instanceof URL ? fileURLToPath(path) : resolve(path);
  }

  open(): Promise<OpenFile> {
    this.#opening ??= this.#stat()
      .then((found) => (found?.isFIFO() ? openPipe(this.#path) : openFile(this.#path)))
      .catch((error) => {
        this.#opening = undefined;
        throw error;
      });
    return this.#opening;
  }

  async write(chunk: Buffer, onProgress: () => void): Promise<void> {
    try {
      const [{ id }, found] = await Promise.all([this.open(), this.#stat()]);
      if (found?.ino !== id.ino || found.dev !== id.dev) await this.close();
      // A file can still be deleted between that check and the write, and would take the lines with it.
      while (!(await (await this.open()).append(chunk, onProgress))) await this.close();
    } catch (error) {
      this.abandon();
      throw error;
    }
  }

  async close(): Promise<void> {
    const opening = this.#opening;
    this.#opening = undefined;
    await (await opening)?.close();
  }

  abandon(): void {
    this.close().catch(() => {});
  }

  /** Whatever is wrong with the path, opening it will say. */
  #stat() {
    return stat(this.#path).catch(() => undefined);
  }
}
