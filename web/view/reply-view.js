// A model's reply: its thinking, text and tool calls, how it is getting on, and its figures.

import { answerNow, regenerate, resume, running, select } from "../chat/actions.js";
import { current } from "../chat/library.js";
import { report } from "../events.js";
import { findModel } from "../net/models.js";
import { LiveText } from "../text/live-text.js";
import { callView } from "./call-view.js";
import { button, copyButton, fill, h, iconButton, setText } from "./dom.js";
import { count, duration, figures, modelName } from "./format.js";
import { icon } from "./icons.js";
import { versionArrows } from "./versions.js";

const ENDINGS = {
  stopped: "Stopped.",
  cut: "The reply was cut short: it reached a limit on its length, or kept repeating itself.",
};

export class ReplyView {
  #head = h("div", { class: "reply-head" });
  #precision = h("span", { class: "badge" });
  #thoughtTitle = h("span");
  #thought = h("details", { class: "thought" });
  #answerNow = button("Answer now", () => answerNow(this.message).catch(report), "answer-now");
  #body = h("div", { dir: "auto" });
  #calls = h("div", { class: "calls" });
  #statusText = h("span");
  #progress = h("progress", { "aria-label": "Prompt read" });
  #status = h("div", { class: "status" }, this.#statusText, this.#progress);
  #ending = h("div", { class: "ending" });
  #buttons = h("span", { class: "actions" });
  #figures = h("span", { class: "figures" });
  element = h("article", { class: "message assistant" });

  #reasoning = new LiveText({ plain: true });
  #text = new LiveText();
  #stream = "";
  #shownCalls = "";
  #wasThinking = false;

  /** @param {import("../chat/records.js").Message} message */
  constructor(message) {
    this.message = message;
    this.#thought.ontoggle = () => this.showProgress();
    this.element.append(
      this.#head,
      h("div", { class: "thinking" }, this.#thought, this.#answerNow),
      this.#body,
      this.#calls,
      this.#status,
      this.#ending,
      h("div", { class: "reply-foot" }, this.#buttons, this.#figures),
    );
  }

  /**
   * After any change but the growth of the reply.
   * @param {{chosen: boolean, busy: boolean}} state  `chosen` if it is on the branch that goes on
   */
  update({ chosen, busy }) {
    const { message } = this;
    const pending = message.state === "pending";
    if (this.#stream !== message.stream.id) this.#restart();
    this.element.ariaLabel = modelName(message) || "Reply";
    this.element.ariaBusy = String(pending);
    this.element.classList.toggle("chosen", chosen);
    this.#showHead(chosen, busy);
    this.#showEnding(busy);
    fill(
      this.#buttons,
      !pending && chosen && versionArrows(message, busy),
      !pending && message.content && copyButton("Copy reply", () => message.content),
      !pending && chosen && iconButton("redo", "Regenerate", () => regenerate(message), busy),
    );
    this.showProgress();
    if (!pending) this.#text.end();
  }

  showProgress() {
    const { message } = this;
    this.#text.update(message.content);
    this.#showThought();
    this.#showCalls();
    this.#showStatus();
    const precision = message.precision || (message.group && message.stats.tokens ? "precision not reported" : "");
    setText(this.#precision, precision);
    setText(this.#figures, figures(message.stats));
    this.#figures.title = [modelName(message), message.precision].filter(Boolean).join(" · ");
  }

  /** A reply that runs again may have lost text, and LiveText only grows. */
  #restart() {
    this.#stream = this.message.stream.id;
    this.#text = new LiveText();
    this.#reasoning = new LiveText({ plain: true });
    fill(this.#body, this.#text.element);
    const summary = h("summary", {}, icon("bulb"), this.#thoughtTitle, icon("chevron"));
    fill(this.#thought, summary, h("div", { class: "thought-text", tabindex: "0" }, this.#reasoning.element));
  }

  /**
   * @param {boolean} chosen
   * @param {boolean} busy
   */
  #showHead(chosen, busy) {
    const { message } = this;
    if (!message.group) return;
    const attributes = { class: "button", "aria-pressed": String(chosen), disabled: busy, "data-key": "choose" };
    const choice = h("button", {
      ...attributes,
      title: "The conversation goes on from this reply",
      onclick: () => select(message),
    });
    fill(choice, chosen && icon("check"), chosen ? "Kept" : "Keep");
    fill(this.#head, h("div", {}, h("b", { title: modelName(message) }, modelName(message)), this.#precision), choice);
  }

  /** It is open while the model thinks, and folds when the answer begins. */
  #showThought() {
    const { state, reasoning, content, calls, stats, peer } = this.message;
    const thinking = state === "pending" && Boolean(reasoning) && !content && !calls.length;
    if (thinking !== this.#wasThinking) this.#thought.open = this.#wasThinking = thinking;
    this.#thought.hidden = !reasoning || (reasoning.length < 10 && !reasoning.trim());
    this.#thought.classList.toggle("active", thinking);
    this.#answerNow.hidden = !thinking || Boolean(peer);
    const title = stats.thought ? `Thought for ${duration(stats.thought)}` : "Thought";
    setText(this.#thoughtTitle, thinking ? "Thinking…" : stats.thoughtCut ? `${title}, and was cut short` : title);
    if (this.#thought.open) this.#reasoning.update(reasoning);
  }

  #showCalls() {
    const { calls, state } = this.message;
    const shown = state + calls.map((call) => call.state + call.arguments.length);
    if (shown !== this.#shownCalls) fill(this.#calls, ...calls.map((call) => callView(this.message, call)));
    this.#shownCalls = shown;
  }

  /** What a reply that shows no new text is waiting for. */
  #waitingFor() {
    const { message } = this;
    const reply = running.get(message.id);
    if (message.state !== "pending") return "";
    if (reply?.reconnecting) return "The connection was lost. Reconnecting…";
    if (reply?.prefill)
      return `Reading the prompt: ${count(reply.prefill.processed)} of ${count(reply.prefill.total)} tokens`;
    if (message.content || message.reasoning || message.calls.length) return "";
    if (!reply && message.group) return "Waiting for its turn…";
    return ["unloaded", "loading"].includes(findModel(message)?.status ?? "") ? "Loading the model…" : "Working…";
  }

  #showStatus() {
    const text = this.#waitingFor();
    const prefill = running.get(this.message.id)?.prefill;
    setText(this.#statusText, text);
    this.#status.hidden = !text;
    this.#progress.hidden = !prefill;
    if (prefill) this.#progress.value = prefill.processed / prefill.total || 0;
  }

  /** @param {boolean} busy */
  #showEnding(busy) {
    const { message } = this;
    const { state, content, peer } = message;
    this.#ending.hidden = state === "pending" || state === "done";
    this.#ending.classList.toggle("failed", state === "failed");
    if (state === "pending" || state === "done") return fill(this.#ending);
    const free = !busy && !current.children(message.id).length;
    const again = content
      ? !peer && button("Continue", () => resume(message))
      : button("Try again", () => resume(message));
    fill(
      this.#ending,
      state === "failed" && icon("alert"),
      h("span", {}, state === "failed" ? message.error : ENDINGS[state]),
      free && again,
    );
  }
}
