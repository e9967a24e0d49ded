import { slowStorage } from "../support/hard-storage.js";
import { behavesLikeChats } from "./suite.js";

describe("chats on a Map that delays and reorders", () => {
  let map;
  beforeEach(() => {
    map = new Map();
  });
  behavesLikeChats(() => ({ storage: slowStorage(map) }));
});
