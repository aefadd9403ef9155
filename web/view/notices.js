// The line above the composer that says what went wrong, and what screen readers are told.

import { on } from "../events.js";
import { $, fill, h, iconButton } from "./dom.js";

const MAX_SPOKEN = 1000;

export function clearNotice() {
  $("notice").hidden = true;
}

export function startNotices() {
  on("notice", (text) => {
    fill($("notice"), h("span", {}, text), iconButton("close", "Dismiss", clearNotice));
    $("notice").hidden = false;
  });
  // A reply is read out once, when it is over, and not token by token.
  on("ended", ({ state, error, content, calls }) => {
    const news = calls.length ? "The model asks to use a tool." : error || (state === "stopped" && "Stopped.");
    $("announcer").textContent = news || `Reply: ${content.slice(0, MAX_SPOKEN)}`;
  });
}
