export { isLeftOut } from "./history.js";
