// The user's conversations: which there are, which is open, and keeping the database and the other
// tabs up to date.

import { emit, messageOf } from "../events.js";
import { remember, settings } from "../settings.js";
import { Conversation } from "./conversation.js";
import * as database from "./database.js";
import { newChat } from "./records.js";
import { rememberAttachments } from "./unsent.js";

/**
 * @typedef {import("./records.js").Chat} Chat
 * @typedef {import("./records.js").Message} Message
 * @typedef {{chats?: Chat[], messages?: Message[], deleted?: string}} News  for the other tabs
 */

/** @type {Map<string, Chat>} */
export const chats = new Map();
/**
 * Those whose messages have been read.
 * @type {Map<string, Conversation>}
 */
export const loaded = new Map();
/** A new one is stored with its first message. */
export let current = blank();

export const tabs = new BroadcastChannel("trit");

function blank() {
  return new Conversation(newChat({ effort: settings.effort, targets: settings.targets }));
}

/** @param {unknown} error */
function warn(error) {
  const why = messageOf(error) || "its storage is full";
  emit("notice", `This browser cannot keep conversations (${why}). Export those that you need before you leave.`);
}

export async function loadChats() {
  for (const chat of (await database.readChats().catch(warn)) ?? []) chats.set(chat.id, chat);
  emit("chats");
}

/** @param {Chat} chat */
export async function load(chat) {
  const messages = loaded.has(chat.id) ? [] : await database.readMessages("chat", chat.id);
  const conversation = loaded.get(chat.id) ?? new Conversation(chat, messages);
  loaded.set(chat.id, conversation);
  return conversation;
}

let wanted = "";

/**
 * Any id but a stored one opens a new conversation.
 * @param {string} id
 */
export async function openChat(id) {
  const chat = chats.get((wanted = id));
  const conversation = chat ? await load(chat) : blank();
  if (wanted !== id) return;
  current = conversation;
  emit("opened");
  emit("thread");
}

/**
 * The name under which an unsent message is kept.
 * @param {string} id
 */
export function draftName(id) {
  return `trit.draft.${chats.has(id) ? id : "new"}`;
}

/**
 * Stores messages that have changed. Resolves to whether that worked; the user is told if not.
 * @param {Conversation} conversation
 * @param {Message[]} messages
 * @param {Chat[]} [changedChats]
 */
export async function saveMessages(conversation, messages, changedChats = []) {
  if (conversation.deleted) return true;
  tabs.postMessage({ chats: changedChats, messages });
  return database.write(changedChats, messages).then(
    () => true,
    (error) => (warn(error), false),
  );
}

/**
 * The same with the conversation's own record, and shows the change.
 * @param {Conversation} conversation
 * @param {Message[]} [messages]
 */
export function save(conversation, messages = []) {
  const { chat } = conversation;
  if (!conversation.messages.size || conversation.deleted) return;
  if (!chats.has(chat.id) && conversation === current) history.replaceState(null, "", `#${chat.id}`);
  chats.set(chat.id, chat);
  loaded.set(chat.id, conversation);
  saveMessages(conversation, messages, [chat]);
  emit("chats");
  emit("thread");
}

/**
 * For a change to a stored conversation's own record, which need not wait for its messages to be read.
 * @param {Chat} chat
 */
export function saveChat(chat) {
  tabs.postMessage({ chats: [chat] });
  database.write([chat], []).catch(warn);
  emit("chats");
}

/** @param {Conversation[]} conversations */
export async function addAll(conversations) {
  const added = conversations.map(({ chat }) => chat);
  await database.write(
    added,
    conversations.flatMap(({ messages }) => [...messages.values()]),
  );
  for (const chat of added) chats.set(chat.id, chat);
  tabs.postMessage({ chats: added });
  emit("chats");
}

/**
 * Drops a conversation from this tab.
 * @param {string} id
 */
export function forget(id) {
  const conversation = loaded.get(id);
  if (conversation) conversation.deleted = true;
  if (chats.has(id)) {
    remember(draftName(id), "");
    rememberAttachments(draftName(id), []);
  }
  chats.delete(id);
  loaded.delete(id);
  emit("chats");
  if (current.chat.id === id) location.hash = "";
}

/** @param {string} id */
export async function erase(id) {
  forget(id);
  tabs.postMessage({ deleted: id });
  await database.erase(id);
}

/**
 * The ids of the conversations that hold the text, in any letter case.
 * @param {string} text
 */
export async function search(text) {
  const holds = (/** @type {string} */ hay) => hay.toLowerCase().includes(text.toLowerCase());
  const found = new Set([...chats.values()].filter(({ title }) => holds(title)).map(({ id }) => id));
  await database.scanMessages(({ chat, content, attachments }) => {
    if (!found.has(chat) && (holds(content) || attachments.some(({ name }) => holds(name)))) found.add(chat);
  });
  return found;
}
