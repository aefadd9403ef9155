// A client for the tools of MCP servers, over streamable HTTP.

import { readAttachment } from "../chat/attachments.js";
import { emit, messageOf } from "../events.js";
import { settings } from "../settings.js";
import { EventReader } from "./sse.js";

/** @typedef {{name: string, description?: string, inputSchema?: object}} McpTool */

const PROTOCOL = "2025-06-18";
const CONNECT_SECONDS = 20;
const MAX_REPLY_BYTES = 8 << 20;
const MAX_TOOL_PAGES = 20;

/**
 * Posts one JSON-RPC message, and resolves as soon as its answer has come.
 * @param {string} url
 * @param {Record<string, string>} headers
 * @param {{id?: number}} message
 * @param {AbortSignal} signal
 * @returns {Promise<{status: number, headers: Headers, answer?: any}>}
 */
function post(url, headers, message, signal) {
  const worker = new Worker(new URL("../mcp-worker.js", import.meta.url));
  const reply = { status: 0, headers: new Headers() };
  const events = new EventReader();
  const decoder = new TextDecoder();
  let text = "";
  let size = 0;

  /**
   * The outcome, once this step of the worker's settles it.
   * @param {any} step
   */
  function take(step) {
    if (step.failed) throw new Error(`It cannot be reached, or does not allow pages from ${location.origin} (CORS).`);
    if (step.status) Object.assign(reply, { status: step.status, headers: new Headers(step.headers) });
    if (reply.status >= 300 || message.id === undefined) return reply;
    if (step.done) return { ...reply, answer: text ? JSON.parse(text) : undefined };
    if (!step.bytes) return undefined;
    if ((size += step.bytes.length) > MAX_REPLY_BYTES) throw new Error("Its reply is larger than 8 MiB.");
    if (!reply.headers.get("Content-Type")?.startsWith("text/event-stream")) {
      text += decoder.decode(step.bytes, { stream: true });
      return undefined;
    }
    const sent = [...events.read(step.bytes)].filter(({ data }) => data).map(({ data }) => JSON.parse(data));
    const answer = sent.find((item) => item.id === message.id && !item.method);
    return answer && { ...reply, answer };
  }

  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(new Error("It did not answer in time.")));
    worker.onerror = () => reject(new Error("The page's worker did not start. Is trit still running?"));
    worker.onmessage = ({ data }) => {
      try {
        const outcome = take(data);
        if (outcome) resolve(outcome);
      } catch (error) {
        reject(error instanceof SyntaxError ? new Error("Its reply is not JSON.") : error);
      }
    };
    worker.postMessage({ url, headers, body: JSON.stringify({ jsonrpc: "2.0", ...message }) });
  }).finally(() => worker.terminate());
}

class Connection {
  /** @type {McpTool[]} */
  tools = [];
  name = "";
  problem = "";
  ready = false;
  #lastId = 0;
  /** @type {Record<string, string>} */
  #session = {};

  /** @param {import("../settings.js").McpSetting} setting */
  constructor({ url, token }) {
    this.url = url;
    this.token = token;
  }

  /**
   * @param {{id?: number, method: string, params?: object}} message
   * @param {AbortSignal} signal
   */
  #post(message, signal) {
    const headers = { "Content-Type": "application/json", Accept: "application/json, text/event-stream" };
    const token = this.token ? { Authorization: `Bearer ${this.token}` } : null;
    return post(this.url, { ...headers, ...token, ...this.#session }, message, signal);
  }

  /**
   * A server that has forgotten its session answers 404 without acting, so it is asked once more.
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} signal
   */
  async request(method, params, signal) {
    const message = { id: ++this.#lastId, method, params };
    let reply = await this.#post(message, signal);
    if (reply.status === 404 && this.#session["Mcp-Session-Id"]) {
      await this.#initialize(signal);
      reply = await this.#post(message, signal);
    }
    const session = reply.headers.get("Mcp-Session-Id");
    if (session) this.#session["Mcp-Session-Id"] = session;
    if (reply.status >= 300) throw new Error(`It answered with status ${reply.status}.`);
    if (!reply.answer?.result) throw new Error(String(reply.answer?.error?.message ?? "It gave no result."));
    return reply.answer.result;
  }

  /** @param {AbortSignal} signal */
  async #initialize(signal) {
    this.#session = {};
    const hello = { protocolVersion: PROTOCOL, capabilities: {}, clientInfo: { name: "trit", version: "1" } };
    const result = await this.request("initialize", hello, signal);
    this.name = String(result.serverInfo?.name ?? "");
    this.#session["MCP-Protocol-Version"] = String(result.protocolVersion ?? PROTOCOL);
    await this.#post({ method: "notifications/initialized" }, signal);
  }

  async open() {
    const signal = AbortSignal.timeout(1000 * CONNECT_SECONDS);
    try {
      await this.#initialize(signal);
      for (let page = 0, cursor; !page || cursor; page++) {
        if (page === MAX_TOOL_PAGES) throw new Error(`It lists more than ${MAX_TOOL_PAGES} pages of tools.`);
        /** @type {{tools: McpTool[], nextCursor?: string}} */
        const result = await this.request("tools/list", { cursor }, signal);
        this.tools.push(...result.tools.filter((tool) => typeof tool?.name === "string"));
        cursor = result.nextCursor;
      }
      this.ready = true;
    } catch (error) {
      this.problem = messageOf(error);
    }
    emit("tools");
  }
}

/**
 * By URL.
 * @type {Map<string, Connection>}
 */
export const connections = new Map();
/** @type {Promise<unknown>} */
let opening = Promise.resolve();

/** Makes the connections those of the enabled servers, and tries again any that failed. */
export function connectAll() {
  const enabled = settings.mcp.filter((setting) => setting.enabled);
  for (const [url, { problem, token }] of connections)
    if (problem || !enabled.some((setting) => setting.url === url && setting.token === token)) connections.delete(url);
  for (const setting of enabled.filter(({ url }) => !connections.has(url))) {
    const connection = new Connection(setting);
    connections.set(setting.url, connection);
    opening = Promise.all([opening, connection.open()]);
  }
  emit("tools");
}

export function whenConnected() {
  return opening;
}

/** By the names that the model sees, which a number makes unique. */
export function offeredTools() {
  /** @type {Map<string, {connection: Connection, tool: McpTool}>} */
  const offered = new Map();
  for (const connection of connections.values())
    for (const tool of connection.ready ? connection.tools : []) {
      const stem = tool.name.replace(/[^\w-]/g, "_").slice(0, 60);
      let name = stem;
      for (let n = 2; offered.has(name); n++) name = `${stem}_${n}`;
      offered.set(name, { connection, tool });
    }
  return offered;
}

/**
 * Reads a part of a result that is an image, and gives null for any other or an unreadable one.
 * @param {any} part
 */
async function imageOf(part) {
  const { mimeType: type, data = part.resource?.blob } = part.resource ?? part;
  if (!type?.startsWith?.("image/") || !data) return null;
  try {
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    const attachment = await readAttachment(new File([bytes], "The tool's image", { type }));
    return attachment.kind === "image" ? attachment : null;
  } catch {
    return null;
  }
}

/**
 * The result's text and images, for the model. Throws if there is no result.
 * @param {import("../chat/records.js").Call} call
 * @param {AbortSignal} signal
 */
export async function callTool(call, signal) {
  await opening;
  const found = offeredTools().get(call.name);
  if (!found || found.connection.url !== call.server) throw new Error("No connected MCP server has this tool.");
  const params = { name: found.tool.name, arguments: JSON.parse(call.arguments || "{}") };
  const result = await found.connection.request("tools/call", params, signal);
  const textOf = (/** @type {any} */ part) => part.text ?? part.resource?.text ?? part.uri ?? `[${part.type} left out]`;
  const parts = result.content ?? [];
  const read = await Promise.all(parts.map(imageOf));
  const images = read.filter(Boolean);
  const lines = parts.filter((/** @type {any} */ _, /** @type {number} */ i) => !read[i]).map(textOf);
  const { structuredContent } = result;
  const text = lines.join("\n") || (images.length && !structuredContent ? "" : JSON.stringify(structuredContent ?? ""));
  return { failed: Boolean(result.isError), text, images };
}
