export type { RedisClient } from "./connections.js";
export { createRedisRunStore, type RedisStoreOptions } from "./redis-store.js";
