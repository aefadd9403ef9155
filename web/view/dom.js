// Making and finding elements. Strings only ever become text nodes or the values of attributes.

import { report } from "../events.js";
import { icon } from "./icons.js";

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * The element of index.html with this id.
 * @param {string} id
 * @returns {any}
 */
export function $(id) {
  return document.getElementById(id);
}

/**
 * An attribute whose value is a function is a listener; one that is false or undefined is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined | ((event: any) => unknown)>} [attributes]
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/**
 * Replaces the children. If the focus was among them, it goes to its successor.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const nameOf = (/** @type {Element} */ e) =>
    e.getAttribute("data-key") ?? e.getAttribute("aria-label") ?? e.textContent;
  const focused = document.activeElement;
  const name = focused && focused !== parent && parent.contains(focused) ? nameOf(focused) : null;
  parent.replaceChildren(...present(children));
  if (name === null) return;
  const controls = /** @type {NodeListOf<HTMLElement>} */ (parent.querySelectorAll("a, button, input, summary"));
  [...controls].find((control) => nameOf(control) === name)?.focus();
}

/**
 * Leaves the node alone, and with it a selection, if the text is the same.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {string} name
 * @param {string} label
 * @param {(event: Event) => unknown} onclick
 */
export function iconButton(name, label, onclick, disabled = false) {
  return h(
    "button",
    { type: "button", class: "icon-button", "aria-label": label, title: label, onclick, disabled },
    icon(name),
  );
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function button(label, onclick, kind = "") {
  return h("button", { type: "button", class: `button ${kind}`, onclick }, label);
}

/**
 * Without TLS there is no navigator.clipboard, but on localhost.
 * @param {string} text
 */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const supply = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", supply);
  if (!copied) throw new Error("This browser does not let the page copy. Select the text instead.");
}

/**
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const showDone = () => {
    element.replaceChildren(icon("check"));
    setTimeout(() => element.replaceChildren(icon("copy")), 1500);
  };
  const element = iconButton("copy", label, () => copy(text()).then(showDone, report));
  return element;
}

/**
 * The type keeps a browser from ever showing the file under this page's origin.
 * @param {string} name
 * @param {string} text
 */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export function hasTouchKeyboard() {
  return matchMedia("(hover: none) and (pointer: coarse)").matches;
}

/**
 * Whether this key sends a message. A touch keyboard's Enter starts a line.
 * @param {KeyboardEvent} event
 */
export function isSendKey(event) {
  const composing = event.isComposing || event.keyCode === 229; // Safari clears the first too early
  return event.key === "Enter" && !event.shiftKey && !composing && (event.ctrlKey || !hasTouchKeyboard());
}

/** @param {HTMLTextAreaElement} area */
export function fitHeight(area) {
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight}px`;
}
