// Choosing a model, or several to compare, and loading and unloading them.

import { choose } from "../chat/actions.js";
import { current } from "../chat/library.js";
import { messageOf, on } from "../events.js";
import {
  findModel,
  isSameTarget,
  models,
  refreshMemory,
  refreshModels,
  refreshPeer,
  setLoaded,
  usableTargets,
} from "../net/models.js";
import { $, fill, h } from "./dom.js";
import { modelName, size, tokens } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {import("../net/models.js").Model} Model */

const MAX_COMPARED = 3;

/** The user has asked to compare, and may not have ticked a second model yet. */
let wantsSeveral = false;
let problem = "";

const chosen = () => usableTargets(current.chat.targets);
const isComparing = () => wantsSeveral || chosen().length > 1;

/** @param {unknown} error */
function complain(error) {
  problem = messageOf(error);
  show();
}

/**
 * @param {Model} model
 * @param {MouseEvent} event
 */
function pick({ peer, model }, event) {
  const target = { peer, model };
  if (!isComparing()) {
    if (event.detail || event.clientX) $("picker").hidePopover(); // an arrow key also clicks
    return choose({ targets: [target] });
  }
  wantsSeveral = true;
  const others = chosen().filter((other) => !isSameTarget(other, target));
  choose({ targets: others.length < chosen().length ? others : [...others, target] });
}

/** @param {Model} model */
function loadButton(model) {
  const label = { loaded: "Unload", unloaded: "Load", loading: "Loading…" }[model.status] ?? "Unloading…";
  const idle = !label.endsWith("…");
  const onclick = () => {
    problem = "";
    if (idle) setLoaded(model, model.status === "unloaded").catch(complain);
  };
  const names = { "aria-label": `${label} ${model.model}`, "data-key": `load ${model.model}` };
  return h("button", { class: "button", ...names, "aria-disabled": String(!idle), onclick }, label);
}

/** @param {Model} model */
function row(model) {
  const checked = chosen().some((target) => isSameTarget(target, model));
  const box = h("input", {
    type: isComparing() ? "checkbox" : "radio",
    name: "model",
    "data-key": modelName(model),
    checked,
    disabled: isComparing() && !checked && chosen().length >= MAX_COMPARED,
    onclick: (event) => pick(model, event),
  });
  const resident = model.status !== "unloaded";
  const facts = [
    model.precision,
    resident && model.memory && size(model.memory),
    model.context && `${tokens(model.context)} context`,
  ];
  const detail = facts.filter(Boolean).join(" · ") || (resident ? "" : "Not loaded");
  const label = h("label", {}, box, h("span", {}, h("b", {}, model.model), h("small", {}, detail)));
  return h("div", { class: "model" }, label, !model.peer && loadButton(model));
}

/** @param {string} peer */
function section(peer) {
  const list = models.lists.get(peer);
  const nothing = list ? (peer ? "It lists no models." : "There are none yet: trit pull downloads one.") : "Asking…";
  const note = models.problems.get(peer) ?? (list?.length ? "" : nothing);
  const title = peer || "This server";
  return h(
    "div",
    { role: "group", "aria-label": title },
    h("h3", {}, title),
    ...(list ?? []).map(row),
    note && h("p", { class: "hint" }, note),
  );
}

function memoryLine() {
  const { used, budget } = models.memory;
  const meter = h("progress", { value: String(used), max: String(budget), "aria-label": "Memory in use" });
  return (
    budget > 0 &&
    h("div", { class: "memory" }, h("span", {}, "Memory"), meter, h("span", {}, `${size(used)} of ${size(budget)}`))
  );
}

function show() {
  const targets = chosen();
  const name = targets.length > 1 ? `${targets.length} models` : modelName(targets[0]) || "Choose a model";
  const precision = targets.length === 1 && findModel(targets[0])?.precision;
  fill(
    $("model"),
    h("span", { class: "unseen" }, "Model: "),
    h("b", {}, name),
    precision && h("span", { class: "badge" }, precision),
    icon("chevron"),
  );
  $("compare").ariaPressed = isComparing();
  $("welcome-note").textContent =
    targets.length > 1 ? `Side by side: ${targets.map(modelName).join(", ")}` : "Conversations stay in this browser.";
  fill(
    $("picker"),
    isComparing() && h("p", { class: "hint lead" }, "Tick two or three models. Each one answers your next message."),
    h("div", { class: "models" }, ...["", ...models.peers].map(section)),
    problem && h("p", { class: "problem", role: "alert" }, problem),
    memoryLine(),
  );
}

/** @param {{newState: string}} event */
function onToggle({ newState }) {
  if (newState === "open") {
    const { left, bottom } = $("model").getBoundingClientRect();
    $("picker").style.setProperty("--left", `${left}px`);
    $("picker").style.setProperty("--top", `${bottom + 6}px`);
    refreshModels().then(refreshMemory).catch(complain);
    models.peers.forEach(refreshPeer);
  } else {
    wantsSeveral = false;
    problem = "";
    show();
  }
}

function toggleCompare() {
  if (chosen().length > 1) return choose({ targets: chosen().slice(0, 1) });
  wantsSeveral = true;
  show();
  $("picker").showPopover();
  $("picker").querySelector("input")?.focus();
}

export function startPicker() {
  $("picker").addEventListener("beforetoggle", onToggle);
  $("compare").onclick = toggleCompare;
  on("models", show);
  on("opened", show);
}
