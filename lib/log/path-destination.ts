import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { LogDestination } from "./destination.js";
import { type OpenFile, openFile } from "./open-file.js";
import { openPipe } from "./open-pipe.js";

/** Appends to whatever is at a path at the time of each write, and opens it anew after a failure. */
export class PathDestination implements LogDestination {
  readonly #path: string;
  #opening: Promise<OpenFile> | undefined;

  constructor(path: string | URL) {
    // Absolute, so that a later chdir is not taken for a rotation.
    this.#path = path instanceof URL ? fileURLToPath(path) : resolve(path);
  }

  async open(): Promise<void> {
    await this.#file();
  }

  async write(chunk: Buffer, onProgress: () => void): Promise<void> {
    try {
      const [{ id }, atPath] = await Promise.all([this.#file(), this.#stat()]);
      const wasRotated = atPath?.ino !== id.ino || atPath.dev !== id.dev;
      if (wasRotated) await this.close();
      await this.#append(chunk, onProgress);
    } catch (error) {
      this.abandon();
      throw error;
    }
  }

  async close(): Promise<void> {
    const opening = this.#opening;
    this.#opening = undefined;
    const file = await opening;
    await file?.close();
  }

  abandon(): void {
    this.close().catch(() => {});
  }

  /** A file that is deleted during the write takes the lines with it, so they are written again to a new one. */
  async #append(chunk: Buffer, onProgress: () => void): Promise<void> {
    for (;;) {
      const file = await this.#file();
      const stillExists = await file.append(chunk, onProgress);
      if (stillExists) return;
      await this.close();
    }
  }

  /** Returns the file that is open, or else opens the path. */
  #file(): Promise<OpenFile> {
    this.#opening ??= this.#openPath();
    return this.#opening;
  }

  async #openPath(): Promise<OpenFile> {
    const atPath = await this.#stat();
    try {
      return atPath?.isFIFO() ? await openPipe(this.#path) : await openFile(this.#path);
    } catch (error) {
      this.#opening = undefined;
      throw error;
    }
  }

  /** Whatever is wrong with the path, opening it will say. */
  #stat() {
    return stat(this.#path).catch(() => undefined);
  }
}
