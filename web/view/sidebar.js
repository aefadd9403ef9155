// The list of conversations: search, rename, delete, export and import.

import { remove, rename } from "../chat/actions.js";
import { MAX_ARCHIVE_BYTES, readArchive, writeArchive } from "../chat/archive.js";
import { readText } from "../chat/attachments.js";
import { addAll, chats, current, load, loaded, search } from "../chat/library.js";
import { emit, messageOf, on } from "../events.js";
import { changeSettings, settings } from "../settings.js";
import { $, download, fill, h, iconButton } from "./dom.js";
import { clearNotice } from "./notices.js";

/** @typedef {import("../chat/records.js").Chat} Chat */

const DAY_MS = 86400000;
const narrow = matchMedia("(max-width: 760px)");

/**
 * The ids that the search has found; null when there is none.
 * @type {Set<string> | null}
 */
let found = null;
let renaming = false;

/**
 * On a phone it covers the page, and is closed at first.
 * @param {boolean} open
 */
function setOpen(open) {
  document.body.classList.toggle("sidebar-open", open);
  $("sidebar").inert = !open;
  /** @type {HTMLElement} */ (document.querySelector("main")).inert = open && narrow.matches;
}

/** @param {boolean} open */
function toggle(open) {
  setOpen(open);
  if (!narrow.matches) changeSettings({ sidebar: open });
  $(open ? "hide-sidebar" : "show-sidebar").focus();
}

function closeOnPhone() {
  if (narrow.matches) setOpen(false);
}

/**
 * @param {Chat[]} list
 * @param {string} name
 */
async function exportChats(list, name) {
  download(`${name}.json`, writeArchive(await Promise.all(list.map(load))));
}

/** @param {File} file */
async function importChats(file) {
  clearNotice();
  closeOnPhone();
  try {
    if (file.size > MAX_ARCHIVE_BYTES) throw new Error(`it is larger than ${MAX_ARCHIVE_BYTES >> 20} MiB`);
    const conversations = readArchive(await readText(file));
    if (!conversations.length) throw new Error("it holds no conversations");
    await addAll(conversations);
    location.hash = conversations[0].chat.id;
  } catch (error) {
    emit("notice", `${file.name} was not imported: ${messageOf(error)}.`);
  }
}

/** @param {Chat} chat */
function askToDelete(chat) {
  const dialog = $("delete-dialog");
  $("delete-name").textContent = chat.title;
  dialog.returnValue = "";
  dialog.onclose = () => dialog.returnValue && remove(chat);
  dialog.showModal();
}

/**
 * @param {Chat} chat
 * @param {HTMLElement} item
 */
function startRenaming(chat, item) {
  const input = h("input", { value: chat.title, "aria-label": "Title", maxlength: "200", "data-key": chat.id });
  const end = (/** @type {boolean} */ keep) => {
    if (!renaming) return;
    renaming = false;
    if (keep && input.value.trim()) rename(chat, input.value.trim());
    show();
  };
  input.onblur = () => setTimeout(() => end(true));
  input.onkeydown = (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    end(event.key === "Enter");
  };
  renaming = true;
  item.replaceChildren(input);
  input.focus();
  input.select();
}

/** @param {Chat} chat */
function itemOf(chat) {
  const isCurrent = chat.id === current.chat.id;
  const link = h(
    "a",
    { href: `#${chat.id}`, "data-key": chat.id, "aria-current": isCurrent && "page", onclick: closeOnPhone },
    chat.title,
  );
  /** @type {HTMLElement} */
  const item = h(
    "li",
    { class: loaded.get(chat.id)?.pending().length ? "replying" : undefined },
    link,
    iconButton("pencil", "Rename", () => startRenaming(chat, item)),
    iconButton("download", "Export", () =>
      exportChats([chat], chat.title.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 60)),
    ),
    iconButton("trash", "Delete", () => askToDelete(chat)),
  );
  return item;
}

/** @param {Chat} chat */
function periodOf({ updated }) {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - updated) / DAY_MS);
  return days <= 0 ? "Today" : days === 1 ? "Yesterday" : days < 8 ? "This week" : "Earlier";
}

function show() {
  document.title = chats.has(current.chat.id) ? `${current.chat.title} · trit` : "trit";
  $("export").disabled = !chats.size;
  if (renaming) return;
  const listed = [...chats.values()].filter(({ id }) => !found || found.has(id)).sort((a, b) => b.updated - a.updated);
  const sections = [...new Set(listed.map(periodOf))].flatMap((period) => [
    h("h2", {}, period),
    h("ul", {}, ...listed.filter((chat) => periodOf(chat) === period).map(itemOf)),
  ]);
  fill(
    $("chats"),
    ...sections,
    !listed.length && h("p", { class: "hint" }, found ? "Nothing found." : "No conversations yet."),
  );
}

async function runSearch() {
  const text = $("search").value.trim();
  const ids = text ? await search(text) : null;
  if (text !== $("search").value.trim()) return;
  found = ids;
  show();
}

function startSearch() {
  setOpen(true);
  $("search").focus();
}

function startNewChat() {
  location.hash = "";
  closeOnPhone();
  $("prompt").focus();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const chord = (event.ctrlKey || event.metaKey) && `${event.shiftKey ? "shift " : ""}${event.key.toLowerCase()}`;
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape" && narrow.matches && !$("sidebar").inert) toggle(false);
  const action = chord === "shift o" ? startNewChat : chord === "k" ? startSearch : null;
  if (!action) return;
  event.preventDefault();
  action();
}

export function startSidebar() {
  let timer = 0;
  narrow.onchange = () => setOpen(settings.sidebar && !narrow.matches);
  setOpen(settings.sidebar && !narrow.matches);
  $("show-sidebar").onclick = () => toggle(true);
  $("hide-sidebar").onclick = $("scrim").onclick = () => toggle(false);
  $("new-chat").onclick = startNewChat;
  $("search").oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(runSearch, 120);
  };
  $("export").onclick = () => exportChats([...chats.values()], `trit-chats-${new Date().toISOString().slice(0, 10)}`);
  $("import").onclick = () => $("import-file").click();
  $("import-file").onchange = () => {
    importChats($("import-file").files[0]);
    $("import-file").value = "";
  };
  document.addEventListener("keydown", onKey);
  on("chats", show);
  on("opened", show);
}
