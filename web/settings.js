// The user's choices, kept in localStorage and shared by the browser's tabs. Whatever program serves this
// address later can read that, so the API key and MCP tokens stay in the tab unless the user asks.

import { emit } from "./events.js";

/** @typedef {{url: string, token: string, enabled: boolean}} McpSetting */

const NAME = "trit.settings";
const KEYS = "trit.keys";
const DEFAULTS = {
  version: 1,
  key: "",
  keepKeys: false,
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
 * @param {"localStorage" | "sessionStorage"} storage
 */
export function recall(name, storage = "localStorage") {
  try {
    return JSON.parse(window[storage].getItem(name) ?? "null");
  } catch {
    return null;
  }
}

/**
 * An empty value is removed.
 * @param {string} name
 * @param {unknown} value
 * @param {"localStorage" | "sessionStorage"} storage
 */
export function remember(name, value, storage = "localStorage") {
  try {
    if (value) window[storage].setItem(name, JSON.stringify(value));
    else window[storage].removeItem(name);
  } catch {
    emit("notice", "This browser's storage is full or switched off, so settings and drafts will not be kept.");
  }
}

/** @returns {typeof DEFAULTS} */
function read() {
  /** @type {typeof DEFAULTS} */
  const shared = { ...DEFAULTS, ...recall(NAME) };
  const { key = "", tokens = {} } = recall(KEYS, "sessionStorage") ?? {};
  const mcp = shared.mcp.map((server) => ({ ...server, token: server.token || (tokens[server.url] ?? "") }));
  return { ...shared, key: shared.key || key, mcp };
}

export const settings = read();

/** @param {Partial<typeof DEFAULTS>} changes */
export function changeSettings(changes) {
  const { key, keepKeys, mcp } = Object.assign(settings, changes);
  const tokens = Object.fromEntries(mcp.map((server) => [server.url, server.token]));
  remember(KEYS, { key, tokens }, "sessionStorage");
  remember(NAME, keepKeys ? settings : { ...settings, key: "", mcp: mcp.map((server) => ({ ...server, token: "" })) });
}

// Stored settings may hold keys that nobody asked to keep.
if (!settings.keepKeys && (settings.key || settings.mcp.some((server) => server.token))) changeSettings({});

addEventListener("storage", (event) => event.key === NAME && Object.assign(settings, read()));
