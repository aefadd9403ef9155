// Starts the page.

import { resumeAll } from "./chat/actions.js";
import { loadChats, openChat } from "./chat/library.js";
import { report } from "./events.js";
import { connectAll } from "./net/mcp.js";
import { refreshModels } from "./net/models.js";
import { startComposer } from "./view/composer.js";
import { startGate, whenAdmitted } from "./view/gate.js";
import { fillIcons } from "./view/icons.js";
import { startNotices } from "./view/notices.js";
import { startPicker } from "./view/picker.js";
import { startPreview } from "./view/preview.js";
import { startSettings } from "./view/settings-dialog.js";
import { startSidebar } from "./view/sidebar.js";
import { startThread } from "./view/thread.js";

const openFromAddress = () => openChat(location.hash.slice(1));

fillIcons();
startNotices();
startGate();
startSettings();
startSidebar();
startPicker();
startThread();
startComposer();
startPreview();
addEventListener("unhandledrejection", (event) => report(event.reason));
addEventListener("hashchange", openFromAddress);

await loadChats();
await openFromAddress();
connectAll();
if (await whenAdmitted()) await refreshModels().catch(report);
await resumeAll();
