import { constants, fstat, open } from "node:fs";
import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { BATCH_LENGTH } from "../lines/lines.js";
import { writeTo } from "./destination.js";
import type { OpenFile } from "./open-file.js";

/** A reader that was started along with this process gets a second to open its end. */
const ATTEMPTS = 20;
const PAUSE_MS = 50;

/**
 * Opens a FIFO, or `/dev/stdout` into a pipe. `openFile` would not do. It opens for reading too, so a write would
 * succeed with no reader, and its writes would block a thread for as long as the reader stalls.
 */
export async function openPipe(path: string): Promise<OpenFile> {
  const fd = await openForWriting(path);
  // Each write's callback has the error.
  const pipe = new Socket({ fd, readable: false }).on("error", () => {});
  return {
    id: await promisify(fstat)(fd),
    async append(chunk, onProgress) {
      for (let start = 0; start < chunk.length; start += BATCH_LENGTH) {
        await writeTo(pipe, chunk.subarray(start, start + BATCH_LENGTH));
        onProgress();
      }
      return true;
    },
    async close() {
      pipe.destroy();
    },
  };
}

async function openForWriting(path: string, attemptsLeft = ATTEMPTS): Promise<number> {
  try {
    return await promisify(open)(path, constants.O_WRONLY | constants.O_NONBLOCK);
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (code !== "ENXIO") throw cause;
    if (attemptsLeft === 1) {
      throw Object.assign(new Error(`${code}: nothing reads the pipe ${path}`, { cause }), { code });
    }
    await sleep(PAUSE_MS);
    return openForWriting(path, attemptsLeft - 1);
  }
}
