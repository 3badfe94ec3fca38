// Building the page. A string always becomes a text node: nothing here parses markup.

const SVG = "http://www.w3.org/2000/svg";

const listeners = new WeakMap(); // by element, so that `refresh` can hand on the newest

function relay(event) {
  return listeners.get(event.currentTarget)[event.type]?.(event);
}

function listen(element, byType) {
  listeners.set(element, byType);
  for (const type in byType) element.addEventListener(type, relay);
}

function fill(element, classes, parts) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on"))
      listen(element, { ...listeners.get(element), [name.slice(2)]: value });
    else element.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : value);
  }
  for (const part of nodes(parts)) element.append(part);
  return element;
}

function nodes(parts) {
  return parts
    .flat(Infinity)
    .filter((part) => part != null && part !== false && part !== "")
    .map((part) => (part instanceof Node ? part : document.createTextNode(part)));
}

/** el("a.button", {href}, "text", child, [more]). Null and false are left out. */
export function el(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS(SVG, tag), classes, parts);
}

export function replace(parent, ...parts) {
  parent.replaceChildren(...nodes(parts));
}

/**
 * As `replace`, but touches only what differs, so that focus, typed text and open details survive.
 * Give each record's element a `key`, and they stay with that record when the order changes.
 */
export function refresh(parent, ...parts) {
  const focused = document.activeElement;
  mergeChildren(parent, nodes(parts));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // it was moved
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function mergeChildren(parent, fresh) {
  const spare = new Map();
  for (const old of [...parent.childNodes].reverse()) {
    if (fresh.includes(old)) continue;
    if (!spare.has(identity(old))) spare.set(identity(old), []);
    spare.get(identity(old)).push(old);
  }
  const wanted = fresh.map((node) => {
    const old = node.parentNode !== parent && spare.get(identity(node))?.pop();
    return old ? merge(old, node) : node;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function merge(old, node) {
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  listen(old, listeners.get(node) ?? {});
  mergeChildren(old, [...node.childNodes]);
  return old;
}
