import { constants, isUtf8 } from "node:buffer";

/** A line's text, or its bytes if they are not UTF-8. */
export type RawLine = string | Buffer;

const LF = 0x0a;
const LINE_BREAK = /\r\n?|\n/;

/**
 * Yields the lines that each chunk completes. It splits bytes and not text, since a torn line can end in the middle
 * of a character.
 *
 * @param tooLong makes the error for a line that no string could hold.
 */
export async function* linesOfChunks(
  chunks: AsyncIterable<Uint8Array | string>,
  tooLong: () => Error,
): AsyncGenerator<RawLine[]> {
  /** The bytes since the last line break. */
  let pending: Buffer[] = [];
  let pendingLength = 0;

  for await (const chunk of chunks) {
    const bytes = toBuffer(chunk);
    if (pendingLength + bytes.length > constants.MAX_STRING_LENGTH) throw tooLong();
    const end = bytes.lastIndexOf(LF) + 1;
    if (end > 0) {
      // Only the line that began in an earlier chunk has to be joined. The others are decoded where they are.
      const firstEnd = bytes.indexOf(LF) + 1;
      const first = decodeWholeLines(Buffer.concat([...pending, bytes.subarray(0, firstEnd)]));
      pending = [];
      pendingLength = 0;
      yield first.concat(decodeWholeLines(bytes.subarray(firstEnd, end)));
    }
    // A copy, since the source may fill the same buffer again.
    pending.push(Buffer.from(bytes.subarray(end)));
    pendingLength += bytes.length - end;
  }
  yield decodeLines(Buffer.concat(pending));
}

function toBuffer(chunk: Uint8Array | string): Buffer {
  return Buffer.isBuffer(chunk) ? chunk : Buffer.from(chunk);
}

function decodeWholeLines(bytes: Buffer): RawLine[] {
  const lines = decodeLines(bytes);
  // The empty text after the last line break.
  lines.pop();
  return lines;
}

function decodeLines(bytes: Buffer): RawLine[] {
  if (isUtf8(bytes)) {
    const text = bytes.toString();
    return text.split(text.includes("\r") ? LINE_BREAK : "\n");
  }
  // Latin-1 has one character for each byte, so it gives each line's bytes back unchanged.
  const lines = bytes.toString("latin1").split(LINE_BREAK);
  return lines.map((line) => {
    const lineBytes = Buffer.from(line, "latin1");
    return isUtf8(lineBytes) ? lineBytes.toString() : lineBytes;
  });
}
