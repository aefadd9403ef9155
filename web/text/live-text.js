// Shows Markdown as it is written. The text is cut into blocks, and only the last is ever set
// again, so the work of an update does not grow with the reply.

import { h } from "../view/dom.js";
import { CodeBlock } from "./code.js";
import { plainText, renderMarkdown } from "./markdown.js";

const MAX_BLOCK = 4000; // characters; a longer one is cut at a line, or failing that anywhere
const FENCE = /^(`{3,}(?=[^`]*$)|~{3,})(.*)$/;
const LIST_ITEM = /^(?:[-*+]|\d+[.)])\s/;
const TABLE_HEAD = /^ *\|.*\n *\|? *:?-+[-:| ]*\n/m;

export class LiveText {
  element = h("div", { class: "text" });
  #render;
  #taken = 0; // how much of the text has been seen
  #line = ""; // the last, which has no line feed yet
  #block = ""; // the whole lines of the last block of prose
  #holder = h("div", { class: "block" });
  /** @type {{mark: string, block: CodeBlock} | undefined} */
  #fence;

  /** Plain text has its blocks too, but no Markdown. */
  constructor({ plain = false } = {}) {
    this.plain = plain;
    this.#render = plain ? (/** @type {string} */ text) => plainText(text.trim()) : renderMarkdown;
    this.element.append(this.#holder);
  }

  /** @param {string} text  all of it, which must begin with what was given before */
  update(text) {
    if (text.length === this.#taken) return;
    const lines = (this.#line + text.slice(this.#taken)).split("\n");
    this.#taken = text.length;
    this.#line = lines.pop() ?? "";
    for (const line of lines) this.#addLine(line.replace(/\r$/, ""));
    if (this.#fence) {
      this.#fence.block.show(/^\s*[`~]+$/.test(this.#line) ? "" : this.#line);
      return;
    }
    while (this.#line.length > MAX_BLOCK) this.#line = this.#cut(this.#line);
    this.#paint(this.#block + this.#line);
  }

  /** For when the text is complete: its last line may be code, or a closing fence. */
  end() {
    if (!this.#fence || !this.#line) return;
    this.#addLine(this.#line);
    this.#line = "";
    this.#fence?.block.show();
  }

  /** @param {string} text */
  #paint(text) {
    this.#holder.replaceChildren(text.trim() ? this.#render(text) : "");
  }

  /** @param {...Node} between  what comes before the next block */
  #endBlock(...between) {
    this.#paint(this.#block);
    this.#block = "";
    this.element.append(...between, (this.#holder = h("div", { class: "block" })));
  }

  /**
   * Makes a block of the start of an overlong line, and returns the rest.
   * @param {string} line
   */
  #cut(line) {
    const size = line.lastIndexOf(" ", MAX_BLOCK) + 1 || MAX_BLOCK - Number(/[\udc00-\udfff]/.test(line[MAX_BLOCK]));
    this.#block += line.slice(0, size);
    this.#endBlock();
    return line.slice(size);
  }

  /** @param {string} line */
  #addLine(line) {
    if (this.#fence) return this.#addCode(this.#fence, line);
    const opening = this.plain ? null : FENCE.exec(line);
    if (opening) {
      this.#fence = { mark: opening[1], block: new CodeBlock(opening[2]) };
      return this.#endBlock(this.#fence.block.element);
    }
    if (this.#startsBlock(line)) this.#endBlock();
    else if (this.#block.length > MAX_BLOCK && (/^\S/.test(line) || this.#block.length > 4 * MAX_BLOCK))
      this.#breakBlock(line);
    while (line.length > MAX_BLOCK) line = this.#cut(line);
    this.#block += `${line}\n`;
  }

  /**
   * @param {{mark: string, block: CodeBlock}} fence
   * @param {string} line
   */
  #addCode({ mark, block }, line) {
    if (!/^ {0,3}(`+|~+)\s*$/.test(line) || !line.includes(mark)) return block.addLine(line);
    block.show();
    this.#fence = undefined;
  }

  /**
   * After a blank line, and outside any list or formula.
   * @param {string} line
   */
  #startsBlock(line) {
    if (!this.#block.endsWith("\n\n") || !/^\S/.test(line) || LIST_ITEM.test(line)) return false;
    const count = (/** @type {string} */ mark) => this.#block.split(mark).length - 1;
    return count("$$") % 2 === 0 && count("\\[") <= count("\\]");
  }

  /**
   * A table that is cut goes on under its heading.
   * @param {string} line
   */
  #breakBlock(line) {
    const heading = !this.plain && line.startsWith("|") ? TABLE_HEAD.exec(this.#block)?.[0] : "";
    this.#endBlock();
    this.#block = heading && heading.length < MAX_BLOCK / 2 ? heading : "";
  }
}
