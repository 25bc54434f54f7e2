// Calls OpenAI and Anthropic through their stock SDKs.
const OpenAI = require("openai");
const Anthropic = require("@anthropic-ai/sdk");

const request = { model: "m", messages: [{ role: "user", content: "hi" }], max_tokens: 999 };

async function main() {
  for (const baseURL of [undefined, "https://api.openai.com/v1"]) {
    const client = new OpenAI({ baseURL });
    console.log((await client.chat.completions.create(request)).choices[0].message.content);
    let text = "";
    for await (const chunk of await client.chat.completions.create({ ...request, stream: true })) {
      text += chunk.choices[0].delta.content;
    }
    console.log(text);
  }
  for (const baseURL of [undefined, "https://api.anthropic.com"]) {
    const client = new Anthropic({ baseURL });
    console.log((await client.messages.create(request)).content[0].text);
    console.log(await client.messages.stream(request).finalText());
  }
  console.log(process.env);
}

main();
