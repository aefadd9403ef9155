// Requests to trit. Paths are relative, so the page also works under a proxy's prefix.

import { settings } from "../settings.js";

/** The server answered, and refused. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Resolves once the user has given another key, and rejects if they will not. */
let askForKey = async () => {};

/** @param {() => Promise<void>} ask */
export function onKeyNeeded(ask) {
  askForKey = ask;
}

/**
 * The words of an OpenAI-style error, as a sentence.
 * @param {any} error
 */
export function describe(error) {
  const text = String(error?.message ?? error);
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}

/** @param {Response} response */
async function refusalOf(response) {
  const { status } = response;
  if (status === 413) return new Refusal(status, "The conversation is too large to send; remove an attachment.");
  const body = await response.json().catch(() => null);
  return new Refusal(status, describe(body?.error ?? `the server answered with status ${status}`));
}

/**
 * A GET, or with a body a POST. Throws a Refusal for any status but success.
 * @param {string} path
 * @param {{query?: Record<string, string>, body?: object, signal?: AbortSignal, key?: string}} [options]
 * @returns {Promise<Response>}
 */
export async function call(path, options = {}) {
  const { query, body, signal, key = settings.key } = options;
  const response = await fetch(query ? `${path}?${new URLSearchParams(query)}` : path, {
    method: body ? "POST" : "GET",
    headers: { ...(body && { "Content-Type": "application/json" }), ...(key && { Authorization: `Bearer ${key}` }) },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal,
  }).catch(() => {
    throw new Error("The server cannot be reached. Is trit still running?");
  });
  if (response.ok) return response;
  if (response.status !== 401) throw await refusalOf(response);
  await askForKey();
  return call(path, options);
}

/** @param {Parameters<typeof call>} args */
export async function callJson(...args) {
  return (await call(...args)).json();
}

/** @param {number} seconds */
export function pause(seconds) {
  return new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
}
