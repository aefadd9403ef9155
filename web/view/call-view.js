// A tool call: what the model asks for, the user's decision, and the result.

import { decide, isAwaited } from "../chat/actions.js";
import { isOpen } from "../chat/records.js";
import { attachmentView } from "./attachment.js";
import { $, button, h } from "./dom.js";
import { icon } from "./icons.js";

const STATES = {
  asked: "Allow this call?",
  running: "Running…",
  done: "Done",
  failed: "Failed",
  denied: "Not allowed",
};

/**
 * What is shown is what is sent: both come from the parsed text.
 * @param {string} json
 */
function indented(json) {
  try {
    return JSON.stringify(JSON.parse(json), null, 2);
  } catch {
    return json;
  }
}

/**
 * @param {import("../chat/records.js").Message} message
 * @param {import("../chat/records.js").Call} call
 */
export function callView(message, call) {
  const writing = message.state === "pending";
  const unheard = call.state === "running" && !isAwaited(call);
  const state = writing ? "Writing…" : unheard ? "Sent from another tab, or before a reload" : STATES[call.state];
  const choose = (/** @type {boolean} */ allowed) => () => {
    $("prompt").focus({ preventScroll: true });
    decide(message, call, allowed);
  };
  return h(
    "details",
    { class: `call ${call.state}`, open: isOpen(call) },
    h("summary", {}, icon("tool"), h("b", {}, call.name), h("span", {}, state), icon("chevron")),
    h(
      "pre",
      { "aria-label": "Arguments", tabindex: "0" },
      writing ? call.arguments.slice(-2000) : indented(call.arguments),
    ),
    call.result && h("pre", { "aria-label": "Result", tabindex: "0" }, call.result),
    call.images && h("div", { class: "attachments" }, ...call.images.map((image) => attachmentView(image))),
    !writing &&
      call.state === "asked" &&
      h(
        "div",
        { class: "buttons" },
        h(
          "span",
          { class: "hint" },
          call.server ? `It goes to ${new URL(call.server).host}.` : "No MCP server offers this tool.",
        ),
        button("Deny", choose(false)),
        button("Allow", choose(true), "primary"),
      ),
  );
}
