// Building the page. A string always becomes a text node: nothing here parses markup.

const SVG = "http://www.w3.org/2000/svg";

function fill(element, classes, parts) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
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

/** As `replace`, but touches only what differs, so that focus and selection survive a refresh. */
export function refresh(parent, ...parts) {
  const fresh = nodes(parts);
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (node instanceof Text) old.data === node.data || (old.data = node.data);
    else if (!old.isEqualNode(node)) {
      for (const { name } of [...old.attributes]) {
        if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      refresh(old, [...node.childNodes]);
    }
  });
}
