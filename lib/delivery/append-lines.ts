import { type FileHandle, open } from "node:fs/promises";
import { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

const LF = 0x0a;
/** How long a file must stand still in mid-line before its writer is taken for dead. */
const SETTLE_MS = 100;

/** Returns a Writable that appends chunks of whole lines to a private file, which other processes may share. */
export function appendLines(path: string | URL): Writable {
  let file: FileHandle | undefined;
  return new Writable({
    construct(done) {
      open(path, "a+", 0o600).then((opened) => {
        file = opened;
        done();
      }, done);
    },
    writev(chunks, done) {
      append(
        file as FileHandle,
        chunks.map(({ chunk }) => chunk),
      ).then(() => done(), done);
    },
    destroy(error, done) {
      Promise.resolve(file?.close()).then(() => done(error), done);
    },
  });
}

async function append(file: FileHandle, chunks: Buffer[]): Promise<void> {
  // Checked each time, since another process can die in mid-line while this one has the file open.
  let rest = Buffer.concat((await isTorn(file)) ? [Buffer.of(LF), ...chunks] : chunks);
  // One write is one atomic append; appendFile would split it. It falls short only as the disk fills up.
  while (rest.length > 0) rest = rest.subarray((await file.write(rest)).bytesWritten);
}

async function isTorn(file: FileHandle): Promise<boolean> {
  const { size } = await file.stat();
  if (size === 0) return false;
  const { buffer } = await file.read(Buffer.alloc(1), 0, 1, size - 1);
  if (buffer[0] === LF) return false;
  // A live process's write in progress looks just the same.
  await sleep(SETTLE_MS);
  return (await file.stat()).size === size;
}
