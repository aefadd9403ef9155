// The box that messages are typed in, with its attachments, effort and context meter.

import { choose, isBusy, send, stop } from "../chat/actions.js";
import { readAttachment } from "../chat/attachments.js";
import { current, draftName } from "../chat/library.js";
import { recallAttachments, rememberAttachments } from "../chat/unsent.js";
import { emit, messageOf, on } from "../events.js";
import { offeredTools } from "../net/mcp.js";
import { findModel, traitsOf, usableTargets } from "../net/models.js";
import { recall, remember } from "../settings.js";
import { attachmentView } from "./attachment.js";
import { $, fill, fitHeight, hasTouchKeyboard, isSendKey, setText } from "./dom.js";
import { count, plural, tokens } from "./format.js";
import { clearNotice } from "./notices.js";
import { followEnd } from "./thread.js";

/** @typedef {import("../chat/records.js").Attachment} Attachment */

const MAX_ATTACHMENTS = 16;

/** @type {HTMLTextAreaElement} */
const prompt = $("prompt");
/**
 * Those not yet sent, by the name of their draft.
 * @type {Map<string, Attachment[]>}
 */
const unsent = new Map();
/**
 * The files that are being read.
 * @type {Promise<unknown>}
 */
let reading = Promise.resolve();

const draft = () => draftName(current.chat.id);
const attached = () => unsent.get(draft()) ?? [];
const isEmpty = () => !prompt.value.trim() && !attached().length;

/**
 * @param {string} name
 * @param {Attachment[]} attachments
 */
function keep(name, attachments) {
  unsent.set(name, attachments);
  rememberAttachments(name, attachments);
}

function restoreAttachments() {
  const name = draft();
  reading = reading.then(async () => {
    if (!unsent.has(name)) unsent.set(name, await recallAttachments(name));
    showDraft();
  });
}

function showButtons() {
  const busy = isBusy(current);
  if (document.activeElement === $(busy ? "send" : "stop")) prompt.focus();
  $("send").hidden = busy;
  $("stop").hidden = !busy;
  $("send").disabled = isEmpty();
}

function showDraft() {
  const remove = (/** @type {Attachment} */ gone) => () => {
    keep(
      draft(),
      attached().filter((attachment) => attachment !== gone),
    );
    showDraft();
    prompt.focus();
  };
  fill($("attached"), ...attached().map((attachment) => attachmentView(attachment, remove(attachment))));
  fitHeight(prompt);
  showButtons();
}

function showContext() {
  const last = current.path().findLast(({ stats }) => stats.prompt);
  const used = (last?.stats.prompt ?? 0) + (last?.stats.tokens ?? 0);
  const limit = findModel(usableTargets(current.chat.targets)[0])?.context ?? 0;
  const meter = $("context");
  meter.hidden = !used || !limit;
  if (meter.hidden) return;
  meter.title = meter.ariaValueText = `${count(used)} of ${count(limit)} tokens of context`;
  meter.ariaValueNow = Math.min(used, limit);
  meter.ariaValueMax = limit;
  meter.style.setProperty("--part", used / limit);
  meter.classList.toggle("nearly-full", used > 0.9 * limit);
  setText(meter.lastElementChild, `${tokens(used)} / ${tokens(limit)}`);
}

async function showEffort() {
  $("effort").value = current.chat.effort;
  const all = await Promise.all(usableTargets(current.chat.targets).map(traitsOf));
  $("effort-field").hidden = all.every((traits) => traits?.thinks === false);
}

function showTools() {
  const { size } = offeredTools();
  $("tool-count").hidden = !size;
  setText($("tool-count").lastElementChild, plural(size, "tool"));
}

/** @param {Iterable<File>} files */
function attach(files) {
  const name = draft();
  clearNotice();
  for (const file of files) {
    reading = reading.then(async () => {
      try {
        if ((unsent.get(name)?.length ?? 0) >= MAX_ATTACHMENTS)
          throw new Error(`a message takes ${MAX_ATTACHMENTS} files`);
        const attachment = await readAttachment(file);
        keep(name, [...(unsent.get(name) ?? []), attachment]);
        showDraft();
      } catch (error) {
        emit("notice", `${file.name} was not attached: ${messageOf(error)}.`);
      }
    });
  }
}

/** The name of a chosen model that would not see the attached images. */
async function blindModel() {
  if (!attached().some(({ kind }) => kind === "image")) return undefined;
  for (const target of usableTargets(current.chat.targets))
    if ((await traitsOf(target))?.vision === false) return target.model;
  return undefined;
}

/** @param {Event} event */
async function submit(event) {
  event.preventDefault();
  await reading;
  const blind = await blindModel();
  if (blind) return emit("notice", `${blind} cannot see images. Remove them, or choose a model that can.`);
  if (isEmpty() || isBusy(current)) return;
  const [name, text, attachments] = [draft(), prompt.value, attached()];
  clearNotice();
  send(text, attachments);
  prompt.value = "";
  keep(name, []);
  remember(name, "");
  showDraft();
  followEnd();
}

function listenForFiles() {
  const hasFiles = (/** @type {DragEvent} */ event) => event.dataTransfer?.types.includes("Files");
  $("attach").onclick = () => $("attach-file").click();
  $("attach-file").onchange = () => {
    attach([...$("attach-file").files]);
    $("attach-file").value = "";
  };
  // A spreadsheet or a word processor offers a picture of the text that was copied, beside the text.
  prompt.onpaste = (event) => {
    const data = event.clipboardData;
    if (!data?.files.length || (data.types.includes("text/html") && data.getData("text/plain"))) return;
    event.preventDefault();
    attach(data.files);
  };
  document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    $("composer").classList.add("dropping");
  };
  document.ondragleave = () => $("composer").classList.remove("dropping");
  document.ondrop = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    $("composer").classList.remove("dropping");
    attach(event.dataTransfer?.files ?? []);
  };
}

export function startComposer() {
  $("composer").onsubmit = submit;
  $("stop").onclick = () => stop();
  $("effort").onchange = () => choose({ effort: $("effort").value });
  prompt.oninput = () => {
    remember(draft(), prompt.value);
    fitHeight(prompt);
    showButtons();
  };
  prompt.onkeydown = (event) => {
    if (isSendKey(event)) submit(event);
    else if (event.key === "Escape" && !event.isComposing && !document.querySelector(":popover-open")) stop();
  };
  listenForFiles();
  on("opened", () => {
    prompt.value = recall(draft()) ?? "";
    showDraft();
    restoreAttachments();
    showEffort();
    if (!hasTouchKeyboard()) prompt.focus();
  });
  on("thread", showButtons);
  on("thread", showContext);
  on("progress", showContext);
  on("models", showContext);
  on("models", showEffort);
  on("tools", showTools);
}
