// How the rest of the page tells the views that something has changed.

/**
 * @typedef {object} Events
 * @property {undefined} chats     the list of conversations
 * @property {undefined} opened    another conversation is now the open one
 * @property {undefined} thread    the open one's messages, or their states
 * @property {import("./chat/records.js").Message} progress  a reply has grown
 * @property {import("./chat/records.js").Message} ended     a reply is over
 * @property {undefined} models    the models, or the choice among them
 * @property {undefined} tools     the MCP servers
 * @property {string} notice       something that the user must be told
 */

const bus = new EventTarget();

/**
 * @template {keyof Events} Name
 * @param {Name} name
 * @param {Events[Name]} [detail]
 */
export function emit(name, detail) {
  bus.dispatchEvent(new CustomEvent(name, { detail }));
}

/**
 * @template {keyof Events} Name
 * @param {Name} name
 * @param {(detail: Events[Name]) => unknown} listener
 */
export function on(name, listener) {
  bus.addEventListener(name, (event) => listener(/** @type {CustomEvent} */ (event).detail));
}

/**
 * Shows the user what went wrong.
 * @param {unknown} error
 */
export function report(error) {
  emit("notice", messageOf(error));
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
