export type { RedisClient } from "./link.js";
export { createRedisRunStore, type RedisStoreOptions } from "./redis-store.js";
