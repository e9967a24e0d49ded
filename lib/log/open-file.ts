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
  /** Where the file was last known to end on a whole line. */
  let wholeUpTo = 0;
  return {
    id,
    async append(lines) {
      // Checked each time, since another process can die in mid-line while this one has the file open.
      const { size } = await file.stat();
      const isWhole = size === wholeUpTo || (await endsLine(file, size));
      // A live process's write in progress looks just like a torn line.
      const isTorn = !isWhole && (await sleep(SETTLE_MS).then(() => file.stat())).size === size;
      const chunk = isTorn ? Buffer.concat([Buffer.of(LF), lines]) : lines;
      // One write is one atomic append; appendFile would split it. It falls short only as the disk fills up.
      for (let rest = chunk; rest.length > 0; ) rest = rest.subarray((await file.write(rest)).bytesWritten);

      const after = await file.stat();
      if (after.size === size + chunk.length) wholeUpTo = after.size;
      else if (!isTorn && after.size > size + chunk.length)
        await separate(file, path, chunk, size, after.size);
      // A file that never had a name, as /dev/stdout can be, has not been deleted.
      return id.nlink === 0 || after.nlink > 0;
    },
    close: () => file.close(),
  };
}

async function endsLine(file: FileHandle, position: number): Promise<boolean> {
  return position === 0 || (await file.read(Buffer.alloc(1, LF), 0, 1, position - 1)).buffer[0] === LF;
}

/**
 * Another process wrote between our check and our write, and may have died in mid-line. Appends do not overlap, so
 * a line that is unfinished just before our chunk stays so. Its last byte is then turned into a line break.
 */
async function separate(
  file: FileHandle,
  path: string,
  chunk: Buffer,
  from: number,
  to: number,
): Promise<void> {
  const { buffer } = await file.read(Buffer.alloc(to - from), 0, to - from, from);
  const offset = buffer.indexOf(chunk);
  if (offset < 0 || (await endsLine(file, from + offset))) return;
  // A handle that appends cannot write in place, and after a rotation the path names another file.
  const editor = await open(path, "r+").catch(() => undefined);
  try {
    const isSame = editor && (await editor.stat()).ino === (await file.stat()).ino;
    if (isSame) await editor.write(Buffer.of(LF), 0, 1, from + offset - 1);
    else await file.write(Buffer.concat([Buffer.of(LF), chunk.subarray(0, chunk.indexOf(LF) + 1)]));
  } finally {
    await editor?.close();
  }
}
