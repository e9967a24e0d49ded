import { createRunStore } from "run-output-stream";
import { slowStorage } from "../support/hard-storage.js";
import { behavesLikeChats } from "./suite.js";

describe("chats with a store that instances share", () => {
  let map;
  let store;
  beforeEach(() => {
    map = new Map();
    store = createRunStore();
  });
  behavesLikeChats(() => ({ storage: slowStorage(map, 2), store }));
});
