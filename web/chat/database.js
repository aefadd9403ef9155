// Conversations in IndexedDB. Each message is a record of its own, so a growing reply rewrites only
// itself, and two tabs cannot overwrite each other's messages.

/**
 * @typedef {import("./records.js").Chat} Chat
 * @typedef {import("./records.js").Message} Message
 */

const VERSION = 1;

/** @type {Promise<IDBDatabase> | undefined} */
let opened;

/**
 * Unless it is asked not to, a browser that is short of room may delete the conversations.
 * @type {Promise<boolean> | undefined}
 */
let persisted;

/**
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
export function result(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function open() {
  const request = indexedDB.open("trit", VERSION);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("chats", { keyPath: "id" });
    const messages = request.result.createObjectStore("messages", { keyPath: "id" });
    messages.createIndex("chat", "chat");
    messages.createIndex("state", "state");
  };
  const database = await result(request);
  database.onclose = () => (opened = undefined);
  database.onversionchange = () => database.close();
  return database;
}

/** @param {IDBTransactionMode} mode */
async function begin(mode) {
  const transaction = (await (opened ??= open())).transaction(["chats", "messages"], mode);
  return { transaction, chats: transaction.objectStore("chats"), messages: transaction.objectStore("messages") };
}

/** @param {IDBTransaction} transaction */
export function committed(transaction) {
  return new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
}

/** @returns {Promise<Chat[]>} */
export async function readChats() {
  return result((await begin("readonly")).chats.getAll());
}

/**
 * @param {"chat" | "state"} field
 * @param {string} value
 * @returns {Promise<Message[]>}
 */
export async function readMessages(field, value) {
  return result((await begin("readonly")).messages.index(field).getAll(value));
}

/**
 * One at a time, as all of them may not fit in memory.
 * @param {(message: Message) => void} visit
 */
export async function scanMessages(visit) {
  const request = (await begin("readonly")).messages.openCursor();
  for (let cursor; (cursor = await result(request)); cursor.continue()) visit(cursor.value);
}

/**
 * All or none.
 * @param {Chat[]} chats
 * @param {Message[]} messages
 */
export async function write(chats, messages) {
  persisted ??= navigator.storage?.persist?.().catch(() => false);
  const stores = await begin("readwrite");
  for (const chat of chats) stores.chats.put(chat);
  for (const message of messages) stores.messages.put(message);
  stores.transaction.commit(); // now, so that it need not hear again from a page that may be leaving
  await committed(stores.transaction);
}

/** @param {string} id */
export async function erase(id) {
  const { transaction, chats, messages } = await begin("readwrite");
  chats.delete(id);
  for (const key of await result(messages.index("chat").getAllKeys(id))) messages.delete(key);
  transaction.commit();
  await committed(transaction);
}
