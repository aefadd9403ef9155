// Asks for the API key, when the server wants one.

import { messageOf, report } from "../events.js";
import { callJson, onKeyNeeded, pause, Refusal } from "../net/api.js";
import { models } from "../net/models.js";
import { changeSettings, settings } from "../settings.js";
import { $ } from "./dom.js";
import { clearNotice } from "./notices.js";

/** @type {Promise<void> | undefined} */
let asking;

/**
 * It is a POST so that the browser names the page's origin, and a server that would refuse it says so at once.
 * @param {string} key
 */
async function isAdmitted(key) {
  const { admitted, peers } = await callJson("page/config", { key, body: {} });
  if (admitted) models.peers = peers;
  return admitted;
}

/** Requests that are refused together share one dialog. */
function askForKey() {
  const dialog = $("key-dialog");
  return (asking ??= new Promise((resolve, reject) => {
    dialog.returnValue = $("key").value = $("key-error").textContent = "";
    $("key-keep").checked = settings.keepKeys;
    dialog.onclose = () => {
      asking = undefined;
      if (dialog.returnValue) resolve();
      else reject(new Refusal(401, "This server needs its API key."));
    };
    dialog.showModal();
  }));
}

/** @param {SubmitEvent} event */
async function tryKey(event) {
  event.preventDefault();
  const key = $("key").value.trim();
  try {
    if (!/^[ -~]+$/.test(key) || !(await isAdmitted(key))) throw new Error("That is not this server's key.");
    changeSettings({ key, keepKeys: $("key-keep").checked });
    $("key-dialog").close("admitted");
  } catch (error) {
    $("key-error").textContent = messageOf(error);
  }
}

/** Waits for the server. Resolves to false if the user gives no key. */
export async function whenAdmitted() {
  for (let failed = false; ; failed = true) {
    try {
      const admitted = await isAdmitted(settings.key);
      if (failed) clearNotice();
      return (
        admitted ||
        (await askForKey().then(
          () => true,
          () => false,
        ))
      );
    } catch (error) {
      report(error);
      await pause(2);
    }
  }
}

export function startGate() {
  onKeyNeeded(askForKey);
  $("key-form").onsubmit = tryKey;
}
