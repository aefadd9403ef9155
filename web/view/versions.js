// The arrows between the versions of a message that was edited or regenerated.

import { select } from "../chat/actions.js";
import { current } from "../chat/library.js";
import { h, iconButton } from "./dom.js";

/**
 * Nothing if there is only one.
 * @param {import("../chat/records.js").Message} message
 * @param {boolean} disabled
 */
export function versionArrows(message, disabled) {
  const versions = current.versions(message);
  const at = versions.indexOf(message);
  if (versions.length < 2) return null;
  const go = (/** @type {number} */ to) => () => {
    select(versions[to]);
    const arrows = document.querySelector(`[data-version="${versions[to].id}"]`);
    /** @type {HTMLElement | null | undefined} */ (arrows?.querySelector("button:enabled"))?.focus();
  };
  return h(
    "span",
    { class: "versions", "data-version": message.id },
    iconButton("left", "Previous version", go(at - 1), disabled || at === 0),
    `${at + 1} / ${versions.length}`,
    iconButton("right", "Next version", go(at + 1), disabled || at === versions.length - 1),
  );
}
