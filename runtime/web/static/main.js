import "./canvas.js";
import "./diff.js";
import "./editor.js";
import "./evidence.js";
import "./forms.js";
import "./live.js";
import "./preferences.js";
import "./presence.js";
import "./tree.js";
import { settle } from "./page.js";

settle();
