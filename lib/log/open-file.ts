import { type FileHandle, open } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

/** What was at a log's path when it was opened. */
export interface OpenFile {
  id: { dev: number; ino: number };
  /** Appends whole lines. Resolves with false if the file has been deleted meanwhile. */
  append(chunk: Buffer, onProgress: () => void): Promise<boolean>;
  close(): Promise<void>;
}

const LF = 0x0a;
/** How long a file must stand still in mid-line before its writer is taken for dead. */
const SETTLE_MS = 100;

/** Opens a private file for appending, which other processes may share. */
export async function openFile(path: string): Promise<OpenFile> {
  const file = await open(path, "a+", 0o600);
  const id = await file.stat();
  return {
    id,
    async append(chunk) {
      // Checked each time, since another process can die in mid-line while this one has the file open.
      let rest = (await isTorn(file)) ? Buffer.concat([Buffer.of(LF), chunk]) : chunk;
      // One write is one atomic append; appendFile would split it. It falls short only as the disk fills up.
      while (rest.length > 0) rest = rest.subarray((await file.write(rest)).bytesWritten);
      // A file that never had a name, as /dev/stdout can be, has not been deleted.
      return id.nlink === 0 || (await file.stat()).nlink > 0;
    },
    close: () => file.close(),
  };
}

async function isTorn(file: FileHandle): Promise<boolean> {
  const { size } = await file.stat();
  if (size === 0) return false;
  const { buffer } = await file.read(Buffer.alloc(1, LF), 0, 1, size - 1);
  if (buffer[0] === LF) return false;
  // A live process's write in progress looks just the same.
  await sleep(SETTLE_MS);
  return (await file.stat()).size === size;
}
