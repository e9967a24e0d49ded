import { dirname } from "node:path";

// Only because agent.js borrows the scripted model from the folder above. Your own app needs no setting.
export default { turbopack: { root: dirname(import.meta.dirname) } };
