export { assistantMessage, MAY_HAVE_RUN, NOT_RUN } from "./history.js";
