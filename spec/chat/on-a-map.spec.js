import { behavesLikeChats } from "./suite.js";

describe("chats on a Map", () => {
  let map;
  beforeEach(() => {
    map = new Map();
  });
  behavesLikeChats(() => ({ storage: map }));
});
