// Builds and updates the page. A string only ever becomes a text node or an attribute's value.

// h makes an element. Children may be nested lists; false, null, undefined and "" are left out.
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === true) element.setAttribute(name, "");
    else if (value) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

// update gives an element new children in place, so that focus, selected text, scrolling and open folds survive.
export function update(element, ...children) {
  // A link to the next page stays the same link, though its address moves on.
  const focused = element.contains(document.activeElement) && !document.activeElement.dataset.step && document.activeElement.getAttribute("href");
  patchChildren(element, h("div", null, children));
  if (focused && document.activeElement.getAttribute("href") !== focused) {
    element.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
}

function patchChildren(old, wanted) {
  const have = [...old.childNodes];
  const want = [...wanted.childNodes];
  want.forEach((node, i) => (have[i] ? patch(have[i], node) : old.append(node)));
  have.slice(want.length).forEach((node) => node.remove());
}

function patch(old, wanted) {
  if (old.isEqualNode(wanted)) return;
  if (old.nodeName !== wanted.nodeName || old.nodeType === Node.TEXT_NODE) return old.replaceWith(wanted);
  // A fold stays as the user left it, until the view changes its mind.
  if (old.nodeName === "DETAILS" && old.dataset.startsOpen === wanted.dataset.startsOpen) wanted.open = old.open;
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) old.setAttribute(name, value);
  patchChildren(old, wanted);
}
