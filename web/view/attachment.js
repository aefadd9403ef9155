// An attachment, in the composer or in a message.

import { h, iconButton } from "./dom.js";
import { plural } from "./format.js";
import { icon } from "./icons.js";

/**
 * @param {import("../chat/records.js").Attachment} attachment
 * @param {() => void} [remove]
 */
export function attachmentView({ kind, name, data }, remove) {
  const removal = remove && iconButton("close", `Remove ${name}`, remove);
  if (kind === "image" && !data.startsWith("data:image/heic"))
    return h("div", { class: "attachment image" }, h("img", { src: data, alt: name, title: name }), removal);
  const detail = kind === "image" ? "Photo" : plural(data.trimEnd().split("\n").length, "line");
  const label = h("span", {}, h("b", {}, name), h("small", {}, detail));
  return h("div", { class: "attachment file", title: name }, icon("file"), label, removal);
}
