// Compiled by manual.spec.js, never run. The client must know every code that a chat refuses with.

import type { RefusalCode } from "run-output-stream";
import type { RunOutputErrorCode } from "run-output-stream/client";

declare const code: RefusalCode;
export const known: RunOutputErrorCode = code;
