// The settings. Each takes effect as it is changed.

import { current } from "../chat/library.js";
import { on } from "../events.js";
import { connectAll, connections } from "../net/mcp.js";
import { traitsOf, usableTargets } from "../net/models.js";
import { changeSettings, settings } from "../settings.js";
import { $, button, fill, h, iconButton } from "./dom.js";
import { plural } from "./format.js";

/** @typedef {import("../settings.js").McpSetting} McpSetting */

const SAMPLING = [
  { name: "temperature", label: "Temperature", min: "0", max: "5", step: "any" },
  { name: "top_p", label: "Top p", min: "0", max: "1", step: "any" },
  { name: "top_k", label: "Top k", min: "0", max: "1000000", step: "1" },
  { name: "min_p", label: "Min p", min: "0", max: "1", step: "any" },
  { name: "repeat_penalty", label: "Repeat penalty", min: "0.01", max: "10", step: "any" },
  { name: "presence_penalty", label: "Presence penalty", min: "-2", max: "2", step: "any" },
  { name: "max_tokens", label: "Most tokens", min: "1", max: "10000000", step: "1" },
  { name: "seed", label: "Seed", min: "0", max: "4294967295", step: "1" },
];

/**
 * A value out of range is flagged, and counts as none.
 * @param {typeof SAMPLING[0]} field
 */
function samplingField({ label, ...range }) {
  const input = h("input", { type: "number", ...range, value: String(settings.sampling[range.name] ?? "") });
  input.oninput = () => {
    const { [range.name]: _, ...others } = settings.sampling;
    const given = input.value !== "" && input.checkValidity();
    changeSettings({ sampling: given ? { ...others, [range.name]: input.valueAsNumber } : others });
  };
  input.onchange = () => input.reportValidity();
  return h("label", {}, label, input);
}

async function showDefaults() {
  const traits = await traitsOf(usableTargets(current.chat.targets)[0]);
  const defaults = { ...traits?.sampling, seed: "random", max_tokens: "no limit" };
  for (const [name, value] of Object.entries(defaults))
    $("sampling").querySelector(`[name=${name}]`)?.setAttribute("placeholder", value);
}

/** @param {McpSetting[]} mcp */
function setServers(mcp) {
  changeSettings({ mcp });
  connectAll();
}

/** @param {McpSetting} server */
function serverItem(server) {
  const { url, enabled } = server;
  const connection = connections.get(url);
  const tools =
    connection?.ready &&
    `${plural(connection.tools.length, "tool")}: ${connection.tools.map(({ name }) => name).join(", ")}`;
  const state = enabled ? connection?.problem || tools || "Connecting…" : "Off";
  const onchange = () =>
    setServers(settings.mcp.map((other) => (other.url === url ? { ...server, enabled: !enabled } : other)));
  const about = h(
    "span",
    {},
    h("b", {}, url),
    h("small", { class: connection?.problem && "problem", role: "status" }, state),
  );
  return h(
    "li",
    {},
    h("label", {}, h("input", { type: "checkbox", checked: enabled, "data-key": url, onchange }), about),
    connection?.problem && button("Try again", connectAll),
    iconButton("trash", `Remove ${url}`, () => setServers(settings.mcp.filter((other) => other.url !== url))),
  );
}

function showServers() {
  fill($("mcp-servers"), ...settings.mcp.map(serverItem));
}

/** @param {SubmitEvent} event */
function addServer(event) {
  event.preventDefault();
  const form = $("mcp-form");
  const [url, token] = [form.elements.url.value.trim(), form.elements.token.value.trim()];
  setServers([...settings.mcp.filter((other) => other.url !== url), { url, token, enabled: true }]);
  form.reset();
}

function applyTheme() {
  document.documentElement.style.colorScheme = settings.theme;
}

function open() {
  $("system").value = settings.system;
  $("theme").value = settings.theme;
  $("keep-keys").checked = settings.keepKeys;
  $("key-setting").hidden = !settings.key;
  fill($("sampling"), ...SAMPLING.map(samplingField));
  showDefaults();
  showServers();
  $("settings").showModal();
}

export function startSettings() {
  applyTheme();
  $("open-settings").onclick = $("tool-count").onclick = open;
  $("system").oninput = () => changeSettings({ system: $("system").value });
  $("theme").onchange = () => {
    changeSettings({ theme: $("theme").value });
    applyTheme();
  };
  $("keep-keys").onchange = () => changeSettings({ keepKeys: $("keep-keys").checked });
  $("forget-key").onclick = () => {
    changeSettings({ key: "" });
    location.reload();
  };
  $("mcp-form").onsubmit = addServer;
  on("tools", showServers);
}
