// A block of code, with its buttons. It is coloured a few lines at a time, so a line that is added
// to a long block costs no more than one added to a short one.

import { copyButton, download, h, iconButton } from "../view/dom.js";
import { icon } from "../view/icons.js";
import { showPreview } from "../view/preview.js";
import { haveLibraries, hljs, sanitize } from "./libraries.js";

const PIECE = 1500; // characters, from which on a piece ends with its line
const MAX_COLOURED = 20000; // a longer piece is one minified line
const RULES = { ALLOWED_TAGS: ["span"], ALLOWED_ATTR: ["class"] };
// Where HTML changes its language: at the tags around a script or a style sheet.
const EMBEDDED = /<(script|style)\b[^<>]*>\s*$|<\/(?:script|style)>/i;
const EXTENSIONS = new Map(
  Object.entries({
    javascript: "js",
    typescript: "ts",
    python: "py",
    rust: "rs",
    ruby: "rb",
    bash: "sh",
    shell: "sh",
    "c++": "cpp",
    csharp: "cs",
    "c#": "cs",
    kotlin: "kt",
    markdown: "md",
    text: "txt",
    plaintext: "txt",
  }),
);

/**
 * highlight.js 9 can go on from the state in which the piece before ended; later versions cannot.
 * @param {string} language
 * @param {string} text
 * @param {unknown} state
 * @returns {{node: Node | string, state?: unknown}}
 */
function colour(language, text, state) {
  if (!haveLibraries || !hljs.getLanguage(language) || text.length > MAX_COLOURED) return { node: text };
  const { value, top } = hljs.versionString?.match(/^1\d/)
    ? hljs.highlight(text, { language, ignoreIllegals: true })
    : hljs.highlight(language, text, true, state);
  return { node: sanitize(`<span>${value}</span>`, RULES), state: top };
}

export class CodeBlock {
  #source = "";
  #open = ""; // the text of the last piece, which may still grow
  #piece = h("span", { class: "piece" });
  #code = h("code", {}, this.#piece);
  #language;
  /** The language of the last piece, and the highlighter's state at its start. */
  #inner = "";
  #state = /** @type {unknown} */ (undefined);
  #preview = h(
    "button",
    { class: "quiet-button", hidden: true, onclick: () => showPreview(this.#source) },
    icon("play"),
    "Preview",
  );

  /** @param {string} info  what follows the fence */
  constructor(info) {
    const language = (this.#language =
      info
        .trim()
        .toLowerCase()
        .match(/^[a-z0-9+#-]{0,20}/)?.[0] ?? "");
    const name = () =>
      `code.${EXTENSIONS.get(language) ?? (language.replace(/\W/g, "") || (this.#isPage() ? "html" : "txt"))}`;
    const head = h(
      "div",
      { class: "code-head" },
      h("span", {}, language || "text"),
      this.#preview,
      iconButton("download", "Download code", () => download(name(), `${this.#source}\n`)),
      copyButton("Copy code", () => this.#source),
    );
    this.element = h("div", { class: "code" }, head, h("pre", { tabindex: "0" }, this.#code));
  }

  #isPage() {
    return (
      ["html", "svg"].includes(this.#language) || /^\s*<(!doctype html|html|svg)\b/i.test(this.#source.slice(0, 100))
    );
  }

  /**
   * Colours the last piece, and returns the state at its end.
   * @param {string} text
   */
  #paint(text) {
    const { node, state } = colour(this.#inner || this.#language, text, this.#state);
    this.#piece.replaceChildren(node);
    return state;
  }

  /** @param {string} inner  the language of what follows, if not the block's own */
  #endPiece(inner) {
    const state = this.#paint(this.#open);
    this.#state = inner === this.#inner ? state : undefined;
    this.#inner = inner;
    this.#open = "";
    this.#code.append((this.#piece = h("span", { class: "piece" })));
  }

  /**
   * Adds a whole line, without its line feed. Call show() afterwards.
   * @param {string} line
   */
  addLine(line) {
    this.#source += this.#source || this.#open ? `\n${line}` : line;
    const tag = this.#language === "html" ? EMBEDDED.exec(line) : null;
    if (tag && !tag[1] && this.#inner) this.#endPiece("");
    this.#open += `${line}\n`;
    if (tag?.[1]) this.#endPiece(tag[1].toLowerCase() === "style" ? "css" : "javascript");
    else if (this.#open.length >= PIECE) this.#endPiece(this.#inner);
  }

  /** @param {string} [partial]  the start of a line that is still being written */
  show(partial = "") {
    this.#paint(this.#open + partial);
    if (this.#preview.hidden) this.#preview.hidden = !this.#isPage();
  }
}

/**
 * @param {string} info
 * @param {string} source
 */
export function codeBlock(info, source) {
  const block = new CodeBlock(info);
  for (const line of source.split("\n")) block.addLine(line);
  block.show();
  return block.element;
}
