// A message of the user's, and the editing of it.

import { isBusy, send } from "../chat/actions.js";
import { current } from "../chat/library.js";
import { emit } from "../events.js";
import { attachmentView } from "./attachment.js";
import { $, button, copyButton, fill, fitHeight, h, iconButton, isSendKey } from "./dom.js";
import { versionArrows } from "./versions.js";

export class UserView {
  #body = h("div", { class: "said" });
  #actions = h("div", { class: "actions" });
  element = h("article", { class: "message user", "aria-label": "You" }, this.#body, this.#actions);

  /** @param {import("../chat/records.js").Message} message */
  constructor(message) {
    this.message = message;
    this.#show();
  }

  /** @param {{busy: boolean}} state */
  update({ busy }) {
    fill(
      this.#actions,
      versionArrows(this.message, busy),
      copyButton("Copy message", () => this.message.content),
      iconButton("pencil", "Edit message", () => this.#edit(), busy),
    );
  }

  #show() {
    const { content, attachments } = this.message;
    this.element.classList.remove("editing");
    fill(
      this.#body,
      h("div", { class: "attachments" }, ...attachments.map((attachment) => attachmentView(attachment))),
      content.trim() && h("div", { class: "bubble", dir: "auto" }, content),
    );
  }

  /** The edited message becomes a new version, and the old one stays. */
  #edit() {
    let { attachments } = this.message;
    const area = h("textarea", { "aria-label": "Edited message", rows: "1" }, this.message.content);
    const files = h("div", { class: "attachments" });
    const showFiles = () => fill(files, ...attachments.map((file) => attachmentView(file, () => remove(file))));
    const remove = (/** @type {unknown} */ gone) => {
      attachments = attachments.filter((file) => file !== gone);
      showFiles();
    };
    const close = () => {
      this.#show();
      $("prompt").focus({ preventScroll: true });
    };
    const submit = () => {
      if (isBusy(current)) return emit("notice", "Stop the reply first, or wait for its end.");
      if (!area.value.trim() && !attachments.length) return;
      close();
      send(area.value, attachments, this.message.parent);
    };
    area.oninput = () => fitHeight(area);
    area.onkeydown = (event) => {
      if (event.key === "Escape") close();
      if (!isSendKey(event)) return;
      event.preventDefault();
      submit();
    };
    showFiles();
    this.element.classList.add("editing");
    fill(
      this.#body,
      files,
      area,
      h("div", { class: "buttons" }, button("Cancel", close), button("Send edit", submit, "primary")),
    );
    fitHeight(area);
    area.focus();
    area.setSelectionRange(area.value.length, area.value.length);
  }
}
