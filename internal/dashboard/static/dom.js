// Builds and updates elements. Strings only ever become text nodes or attribute values.

// Control and direction characters would hide or reorder what stands near them.
const unprintable = /\r\n|[^\P{Cc}\t\n]|\p{Bidi_Control}/gu;

function visible(text) {
  return text.replace(unprintable, (c) => {
    const code = c.codePointAt(0);
    if (c === "\r\n") return "\n";
    return code < 0x20 ? String.fromCodePoint(0x2400 + code) : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

const handlers = ["onclick", "oninput", "onsubmit"];

// h("td.number", {title: "…"}, "12") returns an element. Children that are false, null or "" are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child?.constructor === Object) assign(element, child);
    else if (child || child === 0) element.append(visible(String(child)));
  }
  return element;
}

function assign(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (name === "style") element.style.cssText = value;
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
}

// patch makes a node like another in place, so that focus, scrolling, a selection and a click under way survive.
export function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (!fresh.data.startsWith(old.data)) old.data = fresh.data;
    else if (fresh.length > old.length) old.appendData(fresh.data.slice(old.length));
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name === "style") old.style.cssText = value;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old.type === "search" && old !== document.activeElement) old.value = fresh.value;
  for (const name of handlers) old[name] = fresh[name];
  const [have, want] = [[...old.childNodes], [...fresh.childNodes]];
  for (const [i, child] of want.entries()) {
    if (i < have.length) patch(have[i], child);
    else old.append(child);
  }
  for (const child of have.slice(want.length)) child.remove();
}
