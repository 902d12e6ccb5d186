// Describing elements, and bringing the document in line with a description.
// Text only ever becomes a text node or an attribute's value, so it is never read as markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "g", "path", "rect"]);
const rendered = new WeakMap();

// A class, so that no JSON from outside can pass for one.
class Description {
  constructor(tag, props, children) {
    this.tag = tag;
    this.props = props;
    this.children = children;
  }
}

/** `h("a.button", {href}, "Open")`. A child may be an element, which is left as it is. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const first = children[0];
  const props = first?.constructor === Object ? { ...children.shift() } : {};
  if (props.class) classes.push(props.class);
  props.class = classes.join(" ") || null;
  return new Description(tag || "div", props, children);
}

export function create(description) {
  const { tag } = description;
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS(SVG, tag)
    : document.createElement(tag);
  update(element, description, {});
  return element;
}

/** Elements that stay keep their focus, their scroll position and what was typed into them. */
export function render(parent, ...content) {
  const before = rendered.get(parent) ?? new Map();
  const after = new Map();
  content.flat(Infinity).forEach((child, index) => {
    if (child == null || child === false || child === "") return;
    if (child instanceof Node) return after.set(child, { node: child });
    const { tag, props } = child instanceof Description ? child : {};
    let key = props?.key == null ? `${index} ${tag}` : `key ${tag} ${props.key}`;
    if (after.has(key)) key += ` ${index}`;
    const old = before.get(key);
    const node = old?.node ?? (tag ? create(child) : new Text(child));
    if (old && old.child !== child) {
      if (tag) update(node, child, old.child.props);
      else node.data = child;
    }
    after.set(key, { node, child });
  });
  rendered.set(parent, after);
  for (const [key, { node }] of before)
    if (!after.has(key) && node.parentNode === parent) node.remove();
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(element, { props, children }, old) {
  render(element, children); // first, because a select's value must name one of its options
  for (const name in old) if (!(name in props)) assign(element, name, null, old[name]);
  for (const name in props) {
    const mayBeStale = name === "checked" || (name === "value" && element.tagName === "SELECT");
    if (mayBeStale || props[name] !== old[name]) assign(element, name, props[name], old[name]);
  }
}

function assign(element, name, value, old) {
  if (name === "key") return;
  if (name.startsWith("on") || name === "checked") element[name] = value;
  else if (name === "value") {
    const isTyping = element === document.activeElement && element.tagName !== "SELECT";
    if (!isTyping && element.value !== value) element.value = value ?? "";
  } else if (name === "style") {
    for (const property in { ...old, ...value }) {
      if (value?.[property] !== old?.[property])
        element.style.setProperty(property, value?.[property] ?? "");
    }
  } else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

export const px = (length) => `${length}px`;

/** A function that calls `action` once before the next paint, however often it is called. */
export function oncePerFrame(action) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      action();
    });
  };
}
