// From a branch of a conversation to the body of a Chat Completions request.

import { offeredTools } from "../net/mcp.js";
import { findModel } from "../net/models.js";
import { settings } from "../settings.js";

/** @typedef {import("./records.js").Message} Message */

/** The sampling settings that every OpenAI-compatible server takes. */
const STANDARD = ["temperature", "top_p", "presence_penalty", "seed", "max_tokens"];

/**
 * In a fence that the file's own text cannot close.
 * @param {import("./records.js").Attachment} file
 */
function quote({ name, data }) {
  const longest = (data.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `File: ${name}\n${fence}\n${data}${data.endsWith("\n") ? "" : "\n"}${fence}`;
}

/** @param {import("./records.js").Attachment} image */
function imagePart({ data }) {
  return { type: "image_url", image_url: { url: data } };
}

/**
 * Other servers may refuse an image in a tool's result, so a peer's model only hears of it.
 * @param {import("./records.js").Call} call
 * @param {boolean} toPeer
 */
function resultContent({ result, images = [] }, toPeer) {
  if (!images.length) return result;
  if (toPeer) return `${result}\n[An image of this result cannot be shown.]`.trimStart();
  return [...(result ? [{ type: "text", text: result }] : []), ...images.map(imagePart)];
}

/**
 * @param {Message} message
 * @returns {object[]}
 */
function userTurns({ content, attachments }) {
  const text = [...attachments.filter(({ kind }) => kind === "text").map(quote), content].filter(Boolean).join("\n\n");
  const images = attachments.filter(({ kind }) => kind === "image");
  const parts = images.map(imagePart);
  return [{ role: "user", content: images.length ? [...parts, { type: "text", text }] : text }];
}

/**
 * @param {Message} message
 * @param {boolean} extended
 * @param {boolean} toPeer
 * @returns {object[]}
 */
function assistantTurns({ content, reasoning, calls }, extended, toPeer) {
  if (!content && !calls.length) return [];
  const turn = {
    role: "assistant",
    content,
    reasoning_content: (extended && reasoning) || undefined,
    tool_calls: calls.length
      ? calls.map((call) => ({
          id: call.id,
          type: "function",
          function: { name: call.name, arguments: call.arguments },
        }))
      : undefined,
  };
  const results = calls.map((call) => ({ role: "tool", tool_call_id: call.id, content: resultContent(call, toPeer) }));
  return [turn, ...results];
}

/**
 * @param {string} effort
 * @param {boolean} extended
 */
function thinkingFields(effort, extended) {
  if (effort !== "max") return { reasoning_effort: effort || undefined };
  return extended ? { reasoning_effort: "max", thinking_budget_tokens: -1 } : { reasoning_effort: "high" };
}

function toolFields() {
  const tools = [...offeredTools()].map(([name, { tool }]) => ({
    type: "function",
    function: { name, description: tool.description, parameters: tool.inputSchema ?? { type: "object" } },
  }));
  return tools.length ? { tools } : {};
}

/**
 * A reply that already has text comes last among the messages, which asks for its continuation.
 * @param {import("./conversation.js").Conversation} conversation
 * @param {Message} reply
 */
export function requestFor(conversation, reply) {
  const extended = !reply.peer || Boolean(findModel(reply)?.extended);
  const turns = conversation
    .path(reply.id)
    .flatMap((m) => (m.role === "user" ? userTurns(m) : assistantTurns(m, extended, Boolean(reply.peer))));
  const sampling = Object.entries(settings.sampling).filter(([name]) => extended || STANDARD.includes(name));
  return {
    model: reply.model || undefined,
    messages: settings.system.trim() ? [{ role: "system", content: settings.system }, ...turns] : turns,
    stream: true,
    stream_options: { include_usage: true },
    ...Object.fromEntries(sampling),
    ...thinkingFields(conversation.chat.effort, extended),
    ...(extended && { timings_per_token: true, return_progress: true }),
    ...(!reply.group && toolFields()),
  };
}
