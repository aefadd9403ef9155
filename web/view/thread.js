// The open conversation: a view for each message of its branch, and the scrolling.

import { isBusy } from "../chat/actions.js";
import { current } from "../chat/library.js";
import { on } from "../events.js";
import { $, h } from "./dom.js";
import { ReplyView } from "./reply-view.js";
import { UserView } from "./user-view.js";

/** @typedef {import("../chat/records.js").Message} Message */

const NEAR_END = 40; // pixels

/**
 * By the id of the message.
 * @type {Map<string, UserView | ReplyView>}
 */
let views = new Map();
/**
 * The rows of compared replies, by their group.
 * @type {Map<string, HTMLElement>}
 */
let rows = new Map();
/**
 * The replies that have grown since the last frame.
 * @type {Set<string>}
 */
const stale = new Set();
let following = true;

/**
 * Moves only what is out of place, since an element that moves loses its focus.
 * @param {Element} parent
 * @param {Element[]} children
 */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

function showThread() {
  const [oldViews, oldRows] = [views, rows];
  [views, rows] = [new Map(), new Map()];
  const path = current.path();
  const chosen = new Set(path);
  const busy = isBusy(current);

  const viewOf = (/** @type {Message} */ message) => {
    const view = oldViews.get(message.id) ?? (message.role === "user" ? new UserView(message) : new ReplyView(message));
    views.set(message.id, view);
    view.update({ chosen: chosen.has(message), busy });
    return view.element;
  };
  const rowOf = (/** @type {Message} */ message) => {
    const row =
      oldRows.get(message.group) ?? h("div", { class: "compared", role: "group", "aria-label": "Compared replies" });
    rows.set(message.group, row);
    arrange(row, current.group(message).map(viewOf));
    return row;
  };
  arrange(
    $("thread"),
    path.map((message) => (message.group ? rowOf(message) : viewOf(message))),
  );
  document.body.classList.toggle("empty", !path.length);
}

/**
 * However fast tokens come, a reply is drawn once a frame.
 * @param {Message} message
 */
function showProgress(message) {
  if (!stale.size) {
    requestAnimationFrame(() => {
      const grown = [...stale].map((id) => views.get(id));
      stale.clear();
      for (const view of grown) if (view instanceof ReplyView) view.showProgress();
    });
  }
  stale.add(message.id);
}

/** Scrolls to the end, and stays there until the user scrolls up. */
export function followEnd() {
  following = true;
  $("to-end").hidden = true;
  $("scroller").scrollTop = $("scroller").scrollHeight;
}

function watchScrolling() {
  const scroller = $("scroller");
  let lastTop = 0;
  scroller.onscroll = () => {
    const distance = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    if (scroller.scrollTop < lastTop && distance > 1) following = false;
    else if (distance < NEAR_END) following = true;
    lastTop = scroller.scrollTop;
    $("to-end").hidden = following;
  };
  // What the user unfolds should stay where they clicked.
  $("thread").addEventListener("click", (/** @type {any} */ event) => {
    if (event.target.closest("summary") && !current.pending().length) following = false;
  });
  const observer = new ResizeObserver(() => following && followEnd());
  observer.observe($("thread"));
  observer.observe(scroller);
  $("to-end").onclick = followEnd;
}

export function startThread() {
  watchScrolling();
  on("opened", followEnd);
  on("thread", showThread);
  on("progress", showProgress);
}
