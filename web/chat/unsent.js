// Keeps the attachments of unsent messages, by the name of their draft. They are too large for
// localStorage, and have a database of their own so that the conversations' keeps its version.

import { emit } from "../events.js";
import { committed, result } from "./database.js";

/** @typedef {import("./records.js").Attachment} Attachment */

const STORE = "attachments";

/** @type {Promise<IDBDatabase> | undefined} */
let opened;

async function open() {
  const request = indexedDB.open("trit.drafts", 1);
  request.onupgradeneeded = () => request.result.createObjectStore(STORE);
  const database = await result(request);
  database.onclose = () => (opened = undefined);
  database.onversionchange = () => database.close();
  return database;
}

/** @param {IDBTransactionMode} mode */
async function begin(mode) {
  return (await (opened ??= open())).transaction(STORE, mode).objectStore(STORE);
}

/**
 * A browser that refuses storage has none.
 * @param {string} name
 * @returns {Promise<Attachment[]>}
 */
export async function recallAttachments(name) {
  return (await begin("readonly").then((store) => result(store.get(name))).catch(() => {})) ?? [];
}

/**
 * The user is told if they cannot be kept.
 * @param {string} name
 * @param {Attachment[]} attachments
 */
export async function rememberAttachments(name, attachments) {
  try {
    const store = await begin("readwrite");
    if (attachments.length) store.put(attachments, name);
    else store.delete(name);
    store.transaction.commit();
    await committed(store.transaction);
  } catch {
    if (attachments.length) {
      emit("notice", "This browser cannot store the attachments, so send them before you leave.");
    }
  }
}
