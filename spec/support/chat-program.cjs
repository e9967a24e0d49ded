// A chat under require() of the SDK.
require("./play-chat.cjs")(require("@openai/agents"), require("run-output-stream/chat"));
