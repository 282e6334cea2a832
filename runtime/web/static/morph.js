// Bring the page into line with new HTML, and touch nothing that is the same. That is what keeps
// the scroll position, the selection, the focus and half-typed text.
//
//   data-own   A script's element or content, which the server knows nothing of.
//   data-src   Its content is fetched apart.

const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
const is = (node, selector) => isElement(node) && node.matches(selector);
const OWN = "[data-own]";
const PRECIOUS = "dialog[open], [data-seen][data-dirty]";
const LOCAL = ["style", "open", "data-dirty", "data-loaded", "data-picked", "aria-busy"];

/** Unless `leaving`, an open dialog or an unsaved edit stays even if the server has dropped it. */
export function morphChildren(ours, theirs, leaving) {
  const named = new Map();
  const unnamed = new Map();
  for (const node of [...ours.childNodes].reverse()) {
    if (node.id) named.set(node.id, node);
    else if (unnamed.has(node.nodeName)) unnamed.get(node.nodeName).push(node);
    else unnamed.set(node.nodeName, [node]);
  }
  const match = (next) => (next.id ? named.get(next.id) : unnamed.get(next.nodeName)?.pop());
  const pairs = [...theirs.childNodes].map((next) => [match(next), next]);
  const kept = new Set(pairs.map(([node]) => node));
  for (const node of [...ours.childNodes]) {
    if (!kept.has(node) && !is(node, leaving ? OWN : `${OWN}, ${PRECIOUS}`)) node.remove();
  }
  // Moving an element loses its focus, so elements stay put and the text goes around them.
  let before = null;
  let element = null;
  for (const [node, next] of pairs) {
    const follows = (other) => !other || other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
    const spot = before ? before.nextSibling : ours.firstChild;
    const stays = node && (node === spot || (isElement(node) && follows(element)));
    if (!stays) ours.insertBefore(node ?? next, spot);
    if (node) morph(node, next, leaving);
    before = node ?? next;
    element = isElement(before) ? before : element;
  }
}

function morph(node, next, leaving) {
  if (!isElement(node)) {
    if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    return;
  }
  if (is(node, PRECIOUS)) return;
  for (const { name } of [...node.attributes]) {
    if (!next.hasAttribute(name) && !LOCAL.includes(name)) node.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    const differs = node.getAttribute(name) !== value && !LOCAL.includes(name);
    if (differs) node.setAttributeNode(next.getAttributeNode(name).cloneNode());
  }
  if (!node.matches("[data-own], [data-src]")) morphChildren(node, next, leaving);
}
