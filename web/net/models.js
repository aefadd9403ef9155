// What is known of the models: trit's own, and those of its peers.

import { emit, messageOf } from "../events.js";
import { call, callJson } from "./api.js";

/**
 * @typedef {import("../chat/records.js").Target} Target
 * @typedef {object} Details
 * @property {string} status     "loaded", "loading" or "unloaded"; empty if the server does not say
 * @property {string} precision  empty if not known, as are the numbers when 0
 * @property {number} memory     bytes
 * @property {number} context    tokens
 * @property {boolean} extended  its server takes llama-server's extensions
 * @typedef {Target & Details} Model
 * @typedef {{vision: boolean, thinks: boolean, sampling: Record<string, number>}} Traits
 */

/** @type {Record<string, string>} */
const KINDS = {
  Q1: "1-bit",
  Q2: "ternary",
  PQ2: "ternary",
  TQ2: "ternary",
  PTQ1: "ternary",
  TQ1: "ternary",
  Q4: "4-bit",
  Q8: "8-bit",
  F16: "16-bit float",
  BF16: "16-bit float",
  F32: "32-bit float",
};

export const models = {
  /**
   * By the name of their peer; trit's own are under "".
   * @type {Map<string, Model[]>}
   */
  lists: new Map(),
  /**
   * Why a peer has no list.
   * @type {Map<string, string>}
   */
  problems: new Map(),
  /** @type {string[]} */
  peers: [],
  memory: { used: 0, budget: 0 },
};

/** @type {Map<string, Traits>} */
const traits = new Map();

/**
 * @param {Target} a
 * @param {Target} b
 */
export function isSameTarget(a, b) {
  return a.peer === b.peer && a.model === b.model;
}

/** @param {Target} target */
export function findModel(target) {
  return models.lists.get(target.peer)?.find((model) => isSameTarget(model, target));
}

/**
 * The chosen models that still exist, or else the server's default.
 * @param {Target[]} chosen
 * @returns {Target[]}
 */
export function usableTargets(chosen) {
  const own = models.lists.get("");
  const usable = chosen.filter((t) => !own || (t.peer ? models.peers.includes(t.peer) : findModel(t)));
  return usable.length ? usable : [{ peer: "", model: own?.[0]?.model ?? "" }];
}

/**
 * Only what the server reports: a model's name is no evidence.
 * @param {any} entry
 */
function precisionOf({ packing, meta }) {
  if (typeof packing === "string") {
    const kind = KINDS[packing.split("_")[0]];
    return kind ? `${kind} · ${packing}` : packing;
  }
  const bits = (8 * meta?.size) / meta?.n_params;
  return Number.isFinite(bits) ? `${bits.toFixed(1)} bits a weight on disk` : "";
}

/**
 * @param {string} peer
 * @param {any} entry
 * @returns {Model}
 */
function modelOf(peer, entry) {
  return {
    peer,
    model: String(entry.id),
    status: String(entry.status?.value ?? ""),
    precision: precisionOf(entry),
    memory: Number(entry.memory_bytes) || 0,
    context: Number(entry.context_length ?? entry.max_model_len) || 0,
    extended: ["trit", "llamacpp"].includes(entry.owned_by),
  };
}

/**
 * Reads one server's list again.
 * @param {string} [peer]
 */
export async function refreshModels(peer = "") {
  const { data } = await (peer ? callJson("peers/models", { query: { peer } }) : callJson("models"));
  models.lists.set(
    peer,
    data.map((/** @type {any} */ entry) => modelOf(peer, entry)),
  );
  models.problems.delete(peer);
  emit("models");
}

/**
 * A peer that fails says so in the picker, and nowhere else.
 * @param {string} peer
 */
export async function refreshPeer(peer) {
  await refreshModels(peer).catch((error) => {
    models.problems.set(peer, messageOf(error));
    emit("models");
  });
}

export async function refreshMemory() {
  const text = await (await call("metrics")).text();
  const gauge = (/** @type {string} */ name) => Number(text.match(`\ntrit:memory_${name}_bytes (.*)`)?.[1] ?? 0);
  models.memory = { used: gauge("used"), budget: gauge("budget") };
  emit("models");
}

/**
 * @param {Model} model
 * @param {boolean} load
 */
export async function setLoaded(model, load) {
  model.status = load ? "loading" : "unloading";
  emit("models");
  try {
    await call(load ? "models/load" : "models/unload", { body: { model: model.model } });
  } finally {
    await Promise.all([refreshModels(), refreshMemory()]);
  }
}

/**
 * What one of trit's own models can do; undefined for a peer's.
 * @param {Target} target
 */
export async function traitsOf(target) {
  if (target.peer || !findModel(target)) return undefined;
  if (!traits.has(target.model)) {
    const props = await callJson("props", { query: { model: target.model } }).catch(() => null);
    if (!props) return undefined; // a reply from this model will say what is wrong
    traits.set(target.model, {
      vision: props.modalities.vision,
      thinks: props.chat_template.includes("think"),
      sampling: props.default_generation_settings.params,
    });
  }
  return traits.get(target.model);
}
