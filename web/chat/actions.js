// What the user can do to a conversation, and the running of its replies and tool calls.

import { emit, messageOf, on } from "../events.js";
import { call, callJson } from "../net/api.js";
import { callTool } from "../net/mcp.js";
import { usableTargets } from "../net/models.js";
import { changeSettings } from "../settings.js";
import { readMessages } from "./database.js";
import { chats, current, erase, forget, load, loaded, save, saveChat, saveMessages, tabs } from "./library.js";
import { isOpen, newId, newStream } from "./records.js";
import { Reply } from "./reply.js";

/**
 * @typedef {import("./conversation.js").Conversation} Conversation
 * @typedef {import("./records.js").Attachment} Attachment
 * @typedef {import("./records.js").Call} Call
 * @typedef {import("./records.js").Message} Message
 */

const TITLE_LENGTH = 60;
const TOOL_MS = 600000;

/**
 * The replies that this tab is receiving, by the id of their message.
 * @type {Map<string, Reply>}
 */
export const running = new Map();
/**
 * The tool calls that it is waiting for.
 * @type {WeakMap<Call, AbortController>}
 */
const calling = new WeakMap();
let admitted = false;

// Replies

/** @param {Message} message */
function detach(message) {
  running.get(message.id)?.cancel();
  running.delete(message.id);
}

/**
 * Stores the message, and only then has the server stop the reply and free its recording.
 * @param {Conversation} conversation
 * @param {Message} message
 * @param {Partial<Message>} ending
 */
async function finish(conversation, message, ending) {
  detach(message);
  Object.assign(message, ending);
  if (message.state !== "done") message.calls = []; // half a call must never run
  emit("thread");
  emit("chats");
  emit("ended", message);
  const { stream } = message;
  await saveMessages(conversation, [message]);
  call("replies/stop", { query: { resume: stream.id }, body: {} }).catch(() => {});
}

/**
 * Trit's own models take turns, so that each has the whole machine for its speed.
 * @param {Conversation} conversation
 */
function drive(conversation) {
  const pending = admitted && !conversation.deleted ? conversation.pending() : [];
  const own = pending.find(({ peer }) => !peer);
  for (const message of pending.filter((m) => (m.peer || m === own) && !running.has(m.id))) {
    const reply = new Reply(conversation, message);
    running.set(message.id, reply);
    emit("progress", message);
    reply.run().then((ending) => {
      if (reply.cancelled) return;
      finish(conversation, message, ending);
      drive(conversation);
    });
  }
}

/** Takes up the replies that were under way when the page was last left. */
export async function resumeAll() {
  admitted = true;
  drive(current);
  for (const message of await readMessages("state", "pending").catch(() => [])) {
    const chat = chats.get(message.chat);
    if (chat) drive(await load(chat));
  }
  emit("chats");
}

/**
 * @param {Conversation} conversation
 * @param {Message[]} changed
 */
function commit(conversation, changed) {
  conversation.chat.updated = Date.now();
  save(conversation, changed);
  drive(conversation);
}

/**
 * Adds a reply from each chosen model.
 * @param {Conversation} conversation
 * @param {string} parent
 */
function addReplies(conversation, parent, targets = usableTargets(conversation.chat.targets)) {
  const group = targets.length > 1 ? newId() : "";
  const fields = /** @type {const} */ ({ role: "assistant", state: "pending", parent, group });
  const replies = targets.map(({ peer, model }) => conversation.add({ ...fields, peer, model }));
  conversation.chat.leaf = replies[0].id;
  return replies;
}

/**
 * Whether a reply or a tool call is under way, or waits for the user.
 * @param {Conversation} conversation
 */
export function isBusy(conversation) {
  return conversation.filter(({ state, calls }) => state === "pending" || calls.some(isOpen)).length > 0;
}

/**
 * With the `parent` of an earlier message, this is an edit of it.
 * @param {string} content
 * @param {Attachment[]} attachments
 */
export function send(content, attachments, parent = current.chat.leaf) {
  const message = current.add({ role: "user", parent, content, attachments });
  const words = (content.trim() || attachments[0].name).slice(0, 4 * TITLE_LENGTH).replace(/\s+/g, " ");
  current.chat.title ||= [...words].slice(0, TITLE_LENGTH).join("");
  commit(current, [message, ...addReplies(current, message.id)]);
}

/** @param {Message} message */
export function regenerate(message) {
  commit(current, addReplies(current, message.parent));
}

/**
 * Runs a reply again in its place: from the end of its text, or afresh if it has none.
 * @param {Message} message
 */
export function resume(message) {
  const targets = usableTargets(current.chat.targets);
  if (!message.content) Object.assign(message, { reasoning: "", precision: "", stats: {} });
  if (!message.content && !message.group) Object.assign(message, targets[0]);
  Object.assign(message, { state: "pending", error: "", stream: newStream() });
  commit(current, [message]);
}

export function stop(conversation = current) {
  for (const message of conversation.pending()) finish(conversation, message, { state: "stopped" });
  for (const message of conversation.filter(({ calls }) => calls.some(isOpen))) {
    for (const open of message.calls.filter(isOpen)) {
      calling.get(open)?.abort();
      const began = open.state === "running";
      open.result = began ? "The user stopped waiting. The call may have run." : "The user did not allow this call.";
      open.state = began ? "failed" : "denied";
    }
    save(conversation, [message]);
  }
}

/** @param {Message} message */
export async function answerNow({ stream }) {
  await callJson("chat/completions/control", { body: { id: stream.completion, action: "reasoning_end" } });
}

/** @param {Message} message */
export function select(message) {
  current.select(message);
  save(current);
}

/**
 * For the open conversation, and for new ones.
 * @param {Partial<Pick<import("./records.js").Chat, "effort" | "targets">>} choice
 */
export function choose(choice) {
  Object.assign(current.chat, choice);
  changeSettings(choice);
  save(current);
  emit("models");
}

/**
 * @param {import("./records.js").Chat} chat
 * @param {string} title
 */
export function rename(chat, title) {
  chat.title = title;
  saveChat(chat);
}

/** @param {import("./records.js").Chat} chat */
export async function remove(chat) {
  const conversation = loaded.get(chat.id);
  const erased = erase(chat.id);
  if (conversation) stop(conversation);
  await erased;
}

// Tool calls

/**
 * @param {Call} wanted
 * @returns {Promise<Partial<Call>>}
 */
async function runTool(wanted) {
  const control = new AbortController();
  const deadline = setTimeout(() => control.abort(), TOOL_MS);
  calling.set(wanted, control);
  try {
    const { failed, text, images } = await callTool(wanted, control.signal);
    const result = failed ? `The call failed: ${text}` : text;
    return { state: failed ? "failed" : "done", result, ...(images.length && { images }) };
  } catch (error) {
    return { state: "failed", result: `The call failed: ${messageOf(error)}` };
  } finally {
    clearTimeout(deadline);
  }
}

/**
 * Once every call of the message is settled, the model goes on.
 * @param {Message} message
 * @param {Call} wanted
 * @param {boolean} allowed
 */
export async function decide(message, wanted, allowed) {
  const conversation = current;
  if (wanted.state !== "asked") return;
  Object.assign(
    wanted,
    allowed ? { state: "running" } : { state: "denied", result: "The user did not allow this call." },
  );
  save(conversation, [message]);
  if (allowed) {
    const outcome = await runTool(wanted);
    if (!isOpen(wanted)) return; // stopped meanwhile
    Object.assign(wanted, outcome);
  }
  const next = message.calls.some(isOpen) ? [] : addReplies(conversation, message.id, [message]);
  commit(conversation, [message, ...next]);
}

/**
 * Whether this tab has the call under way. After a reload nobody has.
 * @param {Call} wanted
 */
export function isAwaited(wanted) {
  return calling.has(wanted);
}

// Other tabs

/**
 * Two tabs may follow one stream. Each keeps to its own copy until one of them has the end.
 * @param {Message} news
 */
function adopt(news) {
  const conversation = loaded.get(news.chat);
  const known = conversation?.messages.get(news.id);
  if (!conversation) return;
  if (!known) {
    conversation.put(news);
  } else if (known.stream.id === news.stream.id && news.state === "pending") {
    if (known.state !== "pending")
      saveMessages(conversation, [known]); // they have overwritten the end
    else if (!running.has(known.id)) Object.assign(known, news);
  } else {
    detach(known);
    Object.assign(known, news);
  }
}

tabs.onmessage = (/** @type {MessageEvent<import("./library.js").News>} */ { data }) => {
  for (const chat of data.chats ?? []) chats.set(chat.id, Object.assign(chats.get(chat.id) ?? chat, chat));
  data.messages?.forEach(adopt);
  if (data.deleted) {
    const conversation = loaded.get(data.deleted);
    forget(data.deleted);
    if (conversation) stop(conversation);
  }
  if (data.chats?.length || data.messages?.some(({ state }) => state !== "pending")) emit("chats");
  emit("thread");
  // The tab that started a reply sends its request, with its own tools.
  if (current.pending().some(({ stream }) => stream.offset)) drive(current);
};

on("opened", () => drive(current));
