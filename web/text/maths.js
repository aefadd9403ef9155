// Finds TeX in Markdown, and sets it with KaTeX.

import { escapeHtml, katex, sanitize } from "./libraries.js";

const MAX_TEX = 4000;
const DISPLAY = /^(?:\$\$([^]{1,4000}?)\$\$|\\\[([^]{1,4000}?)\\\])/;
// As in Pandoc, so that "$5 and $10" is no formula: no space inside the dollars, and no digit after.
const INLINE = /^(?:\\\((.{1,1000}?)\\\)|\$(?![\s$])((?:\\.|[^\\$\n`]){1,1000}?)(?<!\s)\$(?!\d))/;
const RULES = { ADD_TAGS: ["semantics", "annotation"], FORBID_TAGS: ["a", "img", "style"] };

/**
 * @param {RegExp} pattern
 * @param {string} source
 * @param {boolean} display
 */
function match(pattern, source, display) {
  const found = pattern.exec(source);
  return found ? { type: "maths", raw: found[0], tex: found[1] ?? found[2], display } : undefined;
}

/** @param {{tex: string, display: boolean}} token */
function placeholder({ tex, display }) {
  return `<span class="maths${display ? " display" : ""}">${escapeHtml(tex)}</span>`;
}

/** For marked. The block rule keeps a formula's own lines from being read as lists or headings. */
export const mathsExtensions = [
  {
    name: "maths",
    level: "inline",
    start: (/** @type {string} */ source) => source.search(/\$|\\[[(]/),
    tokenizer: (/** @type {string} */ source) => match(DISPLAY, source, true) ?? match(INLINE, source, false),
    renderer: placeholder,
  },
  { name: "maths", level: "block", tokenizer: (/** @type {string} */ source) => match(DISPLAY, source, true) },
];

/**
 * Replaces a placeholder's TeX, unless it has a mistake. The page's policy forbids style attributes
 * in markup, so KaTeX's are set through the DOM.
 * @param {Element} element
 */
export function typeset(element) {
  const tex = element.textContent ?? "";
  const options = { displayMode: element.classList.contains("display"), strict: "ignore", maxSize: 20 };
  try {
    if (tex.length > MAX_TEX) return;
    const html = katex.renderToString(tex, options).replace(/ style=(["'])/g, " data-style=$1");
    element.replaceChildren(sanitize(html, RULES));
  } catch {
    return;
  }
  for (const part of /** @type {NodeListOf<HTMLElement>} */ (element.querySelectorAll("[data-style]")))
    part.style.cssText = part.dataset.style ?? "";
}
