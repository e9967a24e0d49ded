import { browserTool } from "run-output-stream/chat";
import { z } from "zod";

/** A tool that the page runs. */
export const locate = () =>
  browserTool({ name: "locate", description: "Finds the user.", parameters: z.object({}) });
