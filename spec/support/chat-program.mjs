// A chat under import of the SDK.
import * as sdk from "@openai/agents";
import * as chat from "run-output-stream/chat";
import play from "./play-chat.cjs";

play(sdk, chat);
