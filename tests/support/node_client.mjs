// Calls BASE/chat/completions in each of Node's ways, and prints the answers. BASE defaults as in an SDK.
import { request } from "node:https";
import { json } from "node:stream/consumers";

const url = `${process.argv[2] ?? process.env.OPENAI_BASE_URL}/chat/completions`;
const options = { method: "POST", headers: { "Content-Type": "application/json", Authorization: "Bearer node-key" } };
const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: "hello" }] });

const replies = [await (await fetch(url, { ...options, body })).json()];
if (url.startsWith("https:")) {
  replies.push(await json(await new Promise((answered) => request(url, options, answered).end(body))));
}
for (const reply of replies) console.log(reply.choices[0].message.content);
