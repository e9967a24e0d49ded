export type { RedisClient } from "./client.js";
export { createRedisRunStore, type RedisStoreOptions } from "./redis-store.js";
