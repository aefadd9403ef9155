// Runs a model's HTML in a sandbox. The frame has no origin, so it cannot touch this page or its
// storage, and preview.html is served with a policy that keeps it from the network.

import { $, h } from "./dom.js";

const NOTE = "It runs in a sandbox, with no network.";

/** @type {HTMLIFrameElement | undefined} */
let frame;

/** @param {string} html */
export function showPreview(html) {
  frame?.remove();
  const sandbox = "allow-scripts allow-forms allow-modals allow-pointer-lock";
  frame = h("iframe", { title: "Preview", sandbox, src: "page/preview.html" });
  frame.addEventListener("load", () => frame?.contentWindow?.postMessage(html, "*"), { once: true });
  $("preview-note").textContent = NOTE;
  $("preview-restart").onclick = () => showPreview(html);
  $("preview").append(frame);
  if (!$("preview").open) $("preview").showModal();
}

export function startPreview() {
  $("preview").onclose = () => frame?.remove();
  // The first problem is the likeliest cause of the rest.
  addEventListener("message", ({ source, data }) => {
    if (source === frame?.contentWindow && $("preview-note").textContent === NOTE)
      $("preview-note").textContent = String(data).slice(0, 300);
  });
}
