// The file that conversations are exported to. An imported one is a stranger's: each field is
// checked and copied, ids are replaced, and nothing in it can start a request or a tool call.

import { Conversation } from "./conversation.js";
import { newChat, newId, newMessage } from "./records.js";

/** @typedef {import("./records.js").Message} Message */

const FORMAT = "trit-chats";
const VERSION = 1;
export const MAX_ARCHIVE_BYTES = 256 << 20;
const IMAGE = /^data:image\/(png|jpeg|webp|gif|heic);base64,/;
const STATS = "tokens speed seconds thought thoughtCut prompt cached drafted accepted estimated".split(" ");
const EFFORTS = ["", "none", "low", "medium", "high", "max"];

/** @param {Conversation[]} conversations */
export function writeArchive(conversations) {
  const exported = (/** @type {Message} */ { chat, stream, calls, ...fields }) => ({
    ...fields,
    calls: calls.map(({ server, ...call }) => call), // its URL may hold a secret
  });
  const chats = conversations.map(({ chat, messages }) => ({
    ...chat,
    messages: [...messages.values()].map(exported),
  }));
  return JSON.stringify({ format: FORMAT, version: VERSION, chats }, null, 1);
}

/**
 * @param {any} record
 * @param {string} field
 * @returns {string}
 */
function text(record, field) {
  const value = record[field] ?? "";
  if (typeof value !== "string") throw new Error(`"${field}" is not text`);
  return value;
}

/**
 * @param {any} record
 * @param {string} field
 * @returns {any[]}
 */
function list(record, field) {
  const value = record[field] ?? [];
  if (!Array.isArray(value) || value.some((item) => !item || typeof item !== "object"))
    throw new Error(`"${field}" is not a list of objects`);
  return value;
}

/**
 * The first of the choices stands in for any other value.
 * @template T
 * @param {unknown} value
 * @param {readonly T[]} choices
 */
function oneOf(value, choices) {
  return choices.find((choice) => choice === value) ?? choices[0];
}

/**
 * @param {any} file
 * @returns {import("./records.js").Attachment}
 */
function readAttachment(file) {
  const kind = file.kind === "image" ? "image" : "text";
  if (kind === "image" && !IMAGE.test(text(file, "data"))) throw new Error("an image is not a data: URL");
  return { kind, name: text(file, "name"), data: text(file, "data") };
}

/**
 * @param {any} call
 * @returns {import("./records.js").Call}
 */
function readCall(call) {
  const [id, name, args, result] = ["id", "name", "arguments", "result"].map((field) => text(call, field));
  const state = oneOf(call.state, /** @type {const} */ (["denied", "done", "failed"]));
  const images = list(call, "images").map((image) => readAttachment({ ...image, kind: "image" }));
  return { id, name, arguments: args, result, state, server: "", ...(images.length && { images }) };
}

/**
 * @param {any} record
 * @returns {Partial<Message>}
 */
function readMessage(record) {
  if (record.role !== "user" && record.role !== "assistant") throw new Error('"role" is neither user nor assistant');
  const texts = ["content", "reasoning", "peer", "model", "precision", "error"];
  const known = STATS.filter((name) => Number.isFinite(record.stats?.[name]));
  return {
    ...Object.fromEntries(texts.map((field) => [field, text(record, field)])),
    role: record.role,
    state: oneOf(record.state ?? "done", /** @type {const} */ (["stopped", "done", "cut", "failed"])),
    attachments: list(record, "attachments").map(readAttachment),
    calls: list(record, "calls").map(readCall),
    stats: Object.fromEntries(known.map((name) => [name, record.stats[name]])),
  };
}

/**
 * Its `targets` are left out, so that a file cannot choose where the next message goes.
 * @param {any} record
 */
function readChat(record) {
  const updated = Number.isFinite(record.updated) ? record.updated : Date.now();
  const chat = newChat({ title: text(record, "title") || "Untitled", updated, effort: oneOf(record.effort, EFFORTS) });
  const ids = new Map([["", ""]]);
  const groups = new Map();
  let created = 0;
  const messages = list(record, "messages").map((item) => {
    const parent = ids.get(text(item, "parent"));
    if (parent === undefined) throw new Error("a message comes before its parent");
    if (ids.has(text(item, "id"))) throw new Error("a message has no id of its own");
    const groupKey = text(item, "group") && item.role === "assistant" ? parent + item.group : "";
    if (groupKey && !groups.has(groupKey)) groups.set(groupKey, newId());
    created = Math.max(created + 1, Number.isSafeInteger(item.created) ? Math.min(item.created, Date.now()) : 0);
    const message = newMessage({
      ...readMessage(item),
      chat: chat.id,
      parent,
      created,
      group: groups.get(groupKey) ?? "",
    });
    ids.set(item.id, message.id);
    return message;
  });
  if (!messages.length) throw new Error("it has no messages");
  chat.leaf = ids.get(text(record, "leaf")) || messages[messages.length - 1].id;
  return new Conversation(chat, messages);
}

/**
 * Throws unless all of it can be read.
 * @param {string} json
 */
export function readArchive(json) {
  let archive;
  try {
    archive = JSON.parse(json);
  } catch {
    throw new Error("it is not JSON");
  }
  if (archive?.format !== FORMAT) throw new Error("it is not an export of trit's chat page");
  if (archive.version !== VERSION)
    throw new Error(`its format is version ${archive.version}, and this trit reads ${VERSION}`);
  return list(archive, "chats").map((record, index) => {
    try {
      return readChat(record);
    } catch (error) {
      throw new Error(`in conversation ${index + 1}, ${/** @type {Error} */ (error).message}`);
    }
  });
}
