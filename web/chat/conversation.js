// A conversation in memory: a tree of messages, one branch of which is shown and sent.

import { newMessage } from "./records.js";

/** @typedef {import("./records.js").Message} Message */

export class Conversation {
  deleted = false;
  /**
   * Oldest first. Only put() changes it.
   * @type {Map<string, Message>}
   */
  messages = new Map();
  /**
   * By the id of their parent, oldest first.
   * @type {Map<string, Message[]>}
   */
  #children = new Map();
  #latest = 0;

  /**
   * @param {import("./records.js").Chat} chat
   * @param {Message[]} [messages]
   */
  constructor(chat, messages = []) {
    this.chat = chat;
    for (const message of messages.sort((a, b) => a.created - b.created)) this.put(message);
  }

  /**
   * Enters a message that is not here yet.
   * @param {Message} message
   */
  put(message) {
    this.messages.set(message.id, message);
    if (!this.#children.has(message.parent)) this.#children.set(message.parent, []);
    this.children(message.parent).push(message);
    this.#latest = Math.max(this.#latest, message.created);
  }

  /** @param {(message: Message) => unknown} test */
  filter(test) {
    return [...this.messages.values()].filter(test);
  }

  /** @param {string} parent */
  children(parent) {
    return this.#children.get(parent) ?? [];
  }

  pending() {
    return this.filter((message) => message.state === "pending");
  }

  /** From the first message to this one. */
  path(id = this.chat.leaf) {
    const path = [];
    for (let message = this.messages.get(id); message; message = this.messages.get(message.parent)) path.push(message);
    return path.reverse();
  }

  /**
   * The replies that are compared with this one, itself among them.
   * @param {Message} message
   */
  group(message) {
    return message.group ? this.children(message.parent).filter(({ group }) => group === message.group) : [message];
  }

  /**
   * The alternatives to a message, itself among them; a group counts once.
   * @param {Message} message
   */
  versions(message) {
    const standsFor = (/** @type {Message} */ m) => (m.group === message.group && m.group ? message : this.group(m)[0]);
    return this.children(message.parent).filter((sibling) => standsFor(sibling) === sibling);
  }

  /**
   * Shows the newest branch through this message.
   * @param {Message} message
   */
  select(message) {
    for (let next; (next = this.children(message.id).at(-1)); ) message = this.group(next)[0];
    this.chat.leaf = message.id;
  }

  /**
   * `created` rises strictly, as it is the order in which messages are read back.
   * @param {Partial<Message>} fields
   */
  add(fields) {
    const created = Math.max(Date.now(), this.#latest + 1);
    const message = newMessage({ ...fields, chat: this.chat.id, created });
    this.put(message);
    return message;
  }
}
