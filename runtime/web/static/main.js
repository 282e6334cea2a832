// The entry point of every page that needs a sign-in. Each import adds its own listeners.

import "./canvas.js";
import "./dialogs.js";
import "./diff.js";
import "./editor.js";
import "./evidence.js";
import "./forms.js";
import "./live.js";
import "./menus.js";
import "./parts.js";
import "./preferences.js";
import "./presence.js";
import "./tree.js";
import { announceUpdate } from "./page.js";

announceUpdate();
