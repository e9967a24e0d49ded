/** Hands off, pauses and resumes on whichever build of the SDK it is given. Prints the tool's run and the ending. */
module.exports = async ({ Agent, setDefaultModelProvider, setTracingDisabled, tool }, { createChats }) => {
  setTracingDisabled(true);
  const outputs = [
    { type: "function_call", callId: "h1", name: "transfer_to_B", arguments: "{}" },
    { type: "function_call", callId: "c1", name: "pay", arguments: "{}" },
    {
      type: "message",
      role: "assistant",
      status: "completed",
      content: [{ type: "output_text", text: "ok" }],
    },
  ];
  const usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };
  // The default provider is one build's own, so the other's runner would not find this model.
  setDefaultModelProvider({
    getModel: () => ({
      async *getStreamedResponse() {
        yield { type: "response_done", response: { id: "r", usage, output: [outputs.shift()] } };
      },
    }),
  });
  const parameters = { type: "object", properties: {}, required: [], additionalProperties: false };
  const pay = tool({
    name: "pay",
    description: "",
    parameters,
    needsApproval: true,
    execute: () => console.log("paid"),
  });
  const agent = new Agent({ name: "A", handoffs: [new Agent({ name: "B", tools: [pay] })] });
  const chats = createChats({ agent, storage: new Map() });
  let last;
  for await (last of await chats.send("c", { message: { id: "m1", content: "hi" } }));
  for await (last of await chats.send("c", { decisions: [{ ...last.interruptions[0], approved: true }] }));
  console.log(last.type);
};
