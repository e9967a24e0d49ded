export { type RunEventOptions, toRunOutputEvents } from "../run/to-run-output-events.js";
