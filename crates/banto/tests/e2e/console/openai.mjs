// Calls banto with OpenAI's own client. The arguments are the client's module, banto's origin, and a token.
import assert from "node:assert/strict";

const [module, origin, apiKey] = process.argv.slice(2);
const { default: OpenAI } = await import(module);
const client = new OpenAI({ baseURL: `${origin}/v1`, apiKey });
const model = "banto";
const user = (content) => ({ role: "user", content });
const ask = (messages, more) => client.chat.completions.create({ model, messages, ...more });

assert.deepEqual(
  (await client.models.list()).data.map((each) => each.id),
  [model],
);
assert.equal((await client.models.retrieve(model)).object, "model");

const messages = [user("One")];
const first = await ask(messages, { temperature: 0.2 });
assert.deepEqual([first.choices[0].message.content, first.usage.total_tokens], ["re: One", 1050]);
messages.push(first.choices[0].message, user("Two words"));

const stream = client.chat.completions.stream({ model, messages, stream_options: { include_usage: true } });
const second = await stream.finalChatCompletion();
assert.deepEqual([second.choices[0].message.content, second.choices[0].finish_reason], ["re: Two words", "stop"]);
assert.equal(second.usage.completion_tokens, 50);
await ask([...messages, second.choices[0].message, user("Three")]);
await ask([...messages.slice(0, 2), user("Again")]);

const image = { type: "image_url", image_url: { url: "data:image/png;base64,iVBORw0KGgo=" } };
await ask([{ role: "system", content: "Speak like a pirate." }, user([{ type: "text", text: "Look" }, image])]);

const command = user("$ echo once >> mark");
const streamed = (messages) => client.chat.completions.stream({ model, messages }).finalMessage();
const question = await streamed([{ role: "system", content: "It is 9:00." }, command]);
assert.match(question.content, /^Let me run that\.\n\nRun this command/);
const answered = await streamed([{ role: "system", content: "It is 9:01." }, command, question, user("yes")]);
assert.match(answered.content, /^Ran: /);

await assert.rejects(ask([user("fail")]), { status: 502, message: /no such key/ });
await assert.rejects(client.chat.completions.stream({ model, messages: [user("fail")] }).finalContent(), /no such key/);
await assert.rejects(ask([user("Hi")], { n: 2 }), OpenAI.BadRequestError);
await assert.rejects(ask([user([{ type: "image_url", image_url: { url: origin } }])]), /does not fetch/);
await assert.rejects(client.withOptions({ apiKey: "wrong" }).models.list(), OpenAI.AuthenticationError);
