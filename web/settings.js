// The user's choices, kept in localStorage and shared by the browser's tabs.

import { emit } from "./events.js";

/** @typedef {{url: string, token: string, enabled: boolean}} McpSetting */

const NAME = "trit.settings";
const DEFAULTS = {
  version: 1,
  key: "",
  theme: "",
  system: "",
  sampling: /** @type {Record<string, number>} */ ({}),
  mcp: /** @type {McpSetting[]} */ ([]),
  sidebar: true,
  // What a new conversation starts with.
  effort: "",
  targets: /** @type {import("./chat/records.js").Target[]} */ ([]),
};

/**
 * A browser may refuse all storage.
 * @param {string} name
 */
export function recall(name) {
  try {
    return JSON.parse(localStorage.getItem(name) ?? "null");
  } catch {
    return null;
  }
}

/**
 * An empty value is removed.
 * @param {string} name
 * @param {unknown} value
 */
export function remember(name, value) {
  try {
    if (value) localStorage.setItem(name, JSON.stringify(value));
    else localStorage.removeItem(name);
  } catch {
    emit("notice", "This browser's storage is full or switched off, so settings and drafts will not be kept.");
  }
}

/** @type {typeof DEFAULTS} */
export const settings = { ...DEFAULTS, ...recall(NAME) };

/** @param {Partial<typeof DEFAULTS>} changes */
export function changeSettings(changes) {
  remember(NAME, Object.assign(settings, changes));
}

addEventListener("storage", (event) => event.key === NAME && Object.assign(settings, recall(NAME)));
