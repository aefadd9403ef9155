// The third-party libraries, which lib/libraries.js leaves as globals. A build may lack them.

export const { marked, DOMPurify, hljs, katex } = /** @type {any} */ (globalThis);
export const haveLibraries = Boolean(marked && DOMPurify?.isSupported && hljs && katex);

/** @param {string} text */
export function escapeHtml(text) {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/**
 * The only way in which HTML enters the page.
 * @param {string} html
 * @param {object} rules
 * @returns {DocumentFragment}
 */
export function sanitize(html, rules) {
  return DOMPurify.sanitize(html, { ...rules, RETURN_DOM_FRAGMENT: true });
}
