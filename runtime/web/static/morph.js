// Changing the page to match new HTML, without touching what is the same. That keeps the scroll
// position, the selection, the focus and half-typed text.
//
//   data-own   A script made this element or its content, and the server knows nothing of it.
//   data-src   Its content is fetched separately, by parts.js.

const MADE_BY_SCRIPT = "[data-own]";
const FILLED_BY_SCRIPT = "[data-own], [data-src]";
const IN_USE = "dialog[open], [data-seen][data-dirty]"; // An open dialog, or an unsaved edit.
const BROWSER_ATTRIBUTES = [
  "style",
  "open",
  "data-dirty",
  "data-loaded",
  "data-picked",
  "aria-busy",
];

const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
const matches = (node, selector) => isElement(node) && node.matches(selector);

/**
 * Make the children of `parent` match those of `newParent`.
 *
 * What is in use stays even if the server has dropped it, unless the person is `leaving` the view.
 */
export function morphChildren(parent, newParent, { leaving = false } = {}) {
  const pairs = pairChildren(parent, newParent);
  removeUnpaired(parent, pairs, leaving);

  let previous = null;
  let previousElement = null;
  for (const { oldNode, newNode } of pairs) {
    const node = oldNode ?? newNode;
    const position = previous ? previous.nextSibling : parent.firstChild;
    const staysPut = oldNode && isInOrder(oldNode, position, previousElement);
    if (!staysPut) parent.insertBefore(node, position);
    if (oldNode) morphNode(oldNode, newNode, leaving);
    previous = node;
    if (isElement(node)) previousElement = node;
  }
}

/** Pair each new child with the old one that has its id, or else the next old one of its tag. */
function pairChildren(parent, newParent) {
  const byId = new Map();
  const byTag = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    if (node.id) byId.set(node.id, node);
    else if (byTag.has(node.nodeName)) byTag.get(node.nodeName).push(node);
    else byTag.set(node.nodeName, [node]);
  }
  return [...newParent.childNodes].map((newNode) => {
    const oldNode = newNode.id ? byId.get(newNode.id) : byTag.get(newNode.nodeName)?.pop();
    return { oldNode, newNode };
  });
}

function removeUnpaired(parent, pairs, leaving) {
  const paired = new Set(pairs.map((pair) => pair.oldNode));
  for (const node of [...parent.childNodes]) {
    if (paired.has(node) || matches(node, MADE_BY_SCRIPT)) continue;
    if (leaving || !matches(node, IN_USE)) node.remove();
  }
}

/** Moving an element loses its focus, so elements stay put and the text goes around them. */
function isInOrder(node, position, previousElement) {
  if (node === position) return true;
  if (!isElement(node)) return false;
  if (!previousElement) return true;
  return Boolean(previousElement.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);
}

function morphNode(node, newNode, leaving) {
  if (!isElement(node)) {
    if (node.nodeValue !== newNode.nodeValue) node.nodeValue = newNode.nodeValue;
    return;
  }
  if (node.matches(IN_USE)) return;
  copyAttributes(node, newNode);
  if (!node.matches(FILLED_BY_SCRIPT)) morphChildren(node, newNode, { leaving });
}

function copyAttributes(element, newElement) {
  for (const { name } of [...element.attributes]) {
    if (BROWSER_ATTRIBUTES.includes(name)) continue;
    if (!newElement.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const attribute of newElement.attributes) {
    if (BROWSER_ATTRIBUTES.includes(attribute.name)) continue;
    if (element.getAttribute(attribute.name) === attribute.value) continue;
    element.setAttributeNode(attribute.cloneNode());
  }
}
