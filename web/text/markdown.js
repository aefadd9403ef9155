// From a model's Markdown to elements. HTML in it stays text, and an image becomes a link.

import { h } from "../view/dom.js";
import { codeBlock } from "./code.js";
import { escapeHtml, haveLibraries, marked, sanitize } from "./libraries.js";
import { mathsExtensions, typeset } from "./maths.js";

const LINK = /^(?:https?:\/\/|mailto:)/i;
const RULES = {
  ALLOWED_TAGS:
    "p br hr h1 h2 h3 h4 h5 h6 blockquote ul ol li pre code em strong del a span table thead tbody tr th td".split(" "),
  ALLOWED_ATTR: ["href", "title", "class", "start", "align"],
  ALLOW_DATA_ATTR: false,
};

if (haveLibraries) {
  marked.use({
    breaks: true,
    extensions: mathsExtensions,
    tokenizer: { html: () => undefined, tag: () => undefined },
    renderer: {
      // Later versions of marked pass one token where this one passes its fields.
      checkbox: (/** @type {any} */ box) => ((box.checked ?? box) ? "☑ " : "☐ "),
      image: (/** @type {any} */ image) => {
        const url = escapeHtml(image.href ?? image);
        return `<a href="${url}">Image: ${url.slice(0, 200)}</a>`;
      },
    },
  });
}

/** @param {string} text */
export function plainText(text) {
  return h("p", { class: "plain" }, text);
}

/** @param {DocumentFragment} fragment */
function decorate(fragment) {
  for (const link of fragment.querySelectorAll("a")) {
    if (!LINK.test(link.getAttribute("href") ?? "")) link.replaceWith(...link.childNodes);
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  }
  for (const element of fragment.querySelectorAll("span.maths")) typeset(element);
  for (const table of fragment.querySelectorAll("table")) {
    const frame = h("div", { class: "table", tabindex: "0" });
    table.replaceWith(frame);
    frame.append(table);
  }
  for (const code of fragment.querySelectorAll("pre > code")) {
    const source = (code.textContent ?? "").replace(/\n$/, "");
    code.parentElement?.replaceWith(codeBlock(code.className.replace("language-", ""), source));
  }
  return fragment;
}

/**
 * Plain text where the libraries are missing, or give up.
 * @param {string} text
 * @returns {Node}
 */
export function renderMarkdown(text) {
  try {
    return haveLibraries ? decorate(sanitize(marked.parse(text), RULES)) : plainText(text.trim());
  } catch {
    return plainText(text);
  }
}
