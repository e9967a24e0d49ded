import { type FileHandle, open } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

/** What was at a log's path when it was opened. */
export interface OpenFile {
  id: { dev: number; ino: number };
  /** Appends whole lines. Resolves with false if the file has been deleted meanwhile. */
  append(chunk: Buffer, onProgress: () => void): Promise<boolean>;
  close(): Promise<void>;
}

const LINE_BREAK = Buffer.from("\n");
/** How long a file must stand still in mid-line before its writer is taken for dead. */
const SETTLE_MS = 100;

/** Opens a private file for appending, which other processes may share. */
export async function openFile(path: string): Promise<OpenFile> {
  const file = await open(path, "a+", 0o600);
  const id = await file.stat();
  /** The file's size when it was last known to end on a whole line. */
  let wholeSize = 0;
  return {
    id,
    async append(lines) {
      // Checked each time, since another process can die in mid-line while this one has the file open.
      const before = await file.stat();
      const isTorn = before.size !== wholeSize && (await endsTorn(file, before.size));
      const chunk = isTorn ? Buffer.concat([LINE_BREAK, lines]) : lines;
      await appendAll(file, chunk);

      const after = await file.stat();
      const writtenByOthers = after.size - before.size - chunk.length;
      if (writtenByOthers === 0) wholeSize = after.size;
      if (writtenByOthers > 0 && !isTorn)
        await separateFromTornLine(file, path, chunk, before.size, after.size);
      // A file that never had a name, as /dev/stdout can be, has not been deleted.
      return id.nlink === 0 || after.nlink > 0;
    },
    close: () => file.close(),
  };
}

/** One write is one atomic append, which `appendFile` would split. It falls short only as the disk fills up. */
async function appendAll(file: FileHandle, chunk: Buffer): Promise<void> {
  let rest = chunk;
  while (rest.length > 0) {
    const { bytesWritten } = await file.write(rest);
    rest = rest.subarray(bytesWritten);
  }
}

/** Returns whether the file ends in a line that nobody is still writing. */
async function endsTorn(file: FileHandle, size: number): Promise<boolean> {
  if (await startsLine(file, size)) return false;
  // A live process's write in progress looks just like a torn line.
  await sleep(SETTLE_MS);
  const later = await file.stat();
  return later.size === size;
}

async function startsLine(file: FileHandle, position: number): Promise<boolean> {
  if (position === 0) return true;
  // If the file has been truncated meanwhile, nothing is read and the line break stays.
  const byteBefore = Buffer.from(LINE_BREAK);
  await file.read(byteBefore, 0, 1, position - 1);
  return byteBefore.equals(LINE_BREAK);
}

/**
 * Another process wrote between our check and our write, and may have died in mid-line. Appends do not overlap, so
 * a line that is unfinished just before our chunk stays so. Its last byte is then turned into a line break.
 *
 * @param from the file's size before our write.
 * @param to its size afterwards.
 */
async function separateFromTornLine(
  file: FileHandle,
  path: string,
  chunk: Buffer,
  from: number,
  to: number,
): Promise<void> {
  const appended = Buffer.alloc(to - from);
  await file.read(appended, 0, appended.length, from);
  const offset = appended.indexOf(chunk);
  if (offset < 0) return;
  const chunkStart = from + offset;
  if (await startsLine(file, chunkStart)) return;

  // A handle that appends cannot write in place.
  const editor = await open(path, "r+").catch(() => undefined);
  try {
    if (editor && (await isSameFile(editor, file))) {
      await editor.write(LINE_BREAK, 0, 1, chunkStart - 1);
    } else {
      // After a rotation the path names another file, so the line that was spoiled is written again.
      const firstLine = chunk.subarray(0, chunk.indexOf(LINE_BREAK) + 1);
      await file.write(Buffer.concat([LINE_BREAK, firstLine]));
    }
  } finally {
    await editor?.close();
  }
}

async function isSameFile(one: FileHandle, other: FileHandle): Promise<boolean> {
  const [first, second] = await Promise.all([one.stat(), other.stat()]);
  return first.ino === second.ino;
}
