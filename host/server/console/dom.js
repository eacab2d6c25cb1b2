// Pages are described afresh each second and patched in place, so focus and typed text stay.
// Strings only ever become text nodes and attributes: nothing is parsed as HTML.

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, View>} */
const shown = new WeakMap();

/**
 * @param {string} tag With its classes, as in `div.card.wide`.
 * @param {Props} props A different `key` makes a new element.
 * @param {(Child | Child[])[]} children
 * @returns {View}
 */
export function h(tag, props = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  return { tag: name, props: { class: classes.join(" ") || undefined, ...props }, children: children.flat() };
}

/** @param {Element} parent @param {Child[]} children */
export function patch(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    const node = child && typeof child === "object" ? element(parent, old, child) : text(old, child);
    if (!old) parent.append(node);
    else if (node !== old) old.replaceWith(node);
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

/** What is left out keeps its place, so that its siblings stay as they are.
 * @param {Node | undefined} old @param {Child} child */
function text(old, child) {
  const data = child === false ? "" : String(child ?? "");
  if (!(old instanceof Text)) return new Text(data);
  if (old.data !== data) old.data = data;
  return old;
}

/** @param {Element} parent @param {Node | undefined} old @param {View} view */
function element(parent, old, view) {
  const before = old && shown.get(old);
  const isSame = old instanceof Element && before?.tag === view.tag && before.props.key === view.props.key;
  const isSvg = view.tag === "svg" || parent.namespaceURI === SVG;
  const node = isSame ? old : isSvg ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
  const props = isSame ? before.props : {};
  for (const name of Object.keys({ ...props, ...view.props })) {
    const value = view.props[name];
    if (name === "key" || value === props[name]) continue;
    if (name.startsWith("on")) Object.assign(node, { [name]: value ?? null });
    else if (value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, String(value));
  }
  shown.set(node, view);
  patch(node, view.children);
  return node;
}

/** Asks for the page to be described again. With `fetches`, its data is fetched at once too. */
export function redraw(fetches = false) {
  dispatchEvent(new Event(fetches ? "wasmill-refresh" : "wasmill-redraw"));
}
