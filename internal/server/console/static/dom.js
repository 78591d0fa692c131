// Building pages. Text only ever becomes a text node or an attribute, never markup.

const svgTags = new Set(['svg', 'path', 'line']);

/** Makes an element, such as h('p.muted', {title: 'x'}, 'text'). Attributes named on... are listeners. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (name === 'value' || name === 'checked') element[name] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

const present = (children) => children.flat().filter((child) => child !== false && child != null);

/** Replaces an element's children, leaving out false and missing ones. */
export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/**
 * Does what fill does, but changes only what differs, which keeps focus, selection and scroll.
 * A child is matched by its data-key, or else by its place. Listeners are not carried over.
 */
export function update(element, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keyOf = (node) => node?.dataset?.key;
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...element.children]) if (!keys.has(keyOf(old))) old.remove();
  const keyed = new Map([...element.children].map((old) => [keyOf(old), old]));
  wanted.forEach((node, i) => {
    const here = element.childNodes[i] ?? null;
    const old = keyOf(node) === undefined ? here : keyed.get(keyOf(node));
    keyed.delete(keyOf(node));
    const kept = old?.nodeName === node.nodeName && keyOf(old) === keyOf(node) ? copyInto(old, node) : node;
    if (kept !== here) element.insertBefore(kept, here);
  });
  while (element.childNodes.length > wanted.length) element.lastChild.remove();
}

function copyInto(old, node) {
  if (old.isEqualNode(node)) return old;
  if (old instanceof Text) return Object.assign(old, { data: node.data });
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  update(old, [...node.childNodes]);
  return old;
}

export const button = (text, onclick, style = '') => h(`button${style}`, { type: 'button', onclick }, text);
export const field = (label, control) => h('label.field', {}, h('span.caption', {}, label), control);
export const inline = (...parts) => h('label.inline', {}, parts);
export const badge = (text, tone) => h(`span.badge.${tone}`, {}, text);
export const empty = (text) => h('p.empty', {}, text);
export const card = (title, ...content) => h('section.card', { 'aria-label': title }, h('h2', {}, title), ...content);
export const option = (value, text = value) => h('option', { value }, text);

/** keys, if given, tell update which row is which. */
export function table(headings, rows, keys) {
  const head = h('tr', {}, headings.map((text) => h('th', { scope: 'col' }, text)));
  const body = rows.map((cells, i) => h('tr', { 'data-key': keys?.[i] ?? false }, cells.map((cell) => h('td', {}, cell))));
  return h('div.scroll', {}, h('table', {}, h('thead', {}, head), h('tbody', {}, body)));
}

export function form(selector, onsubmit, ...children) {
  return h(`form${selector}`, { onsubmit: (event) => { event.preventDefault(); onsubmit(); } }, ...children);
}

/** A place for errors. Its attempt(work) runs work, and shows what went wrong or else clears itself. */
export function errorBox() {
  const element = h('p.notice.bad', { role: 'alert' });
  const show = (text) => { if (element.textContent !== text) element.textContent = text; };
  element.attempt = async (work) => {
    try {
      await work();
      show('');
    } catch (error) {
      if (error.name !== 'AbortError') show(error.message);
    }
  };
  return element;
}

/** Opens a modal dialog, which leaves the page when it closes. */
export function modal(selector, label, ...content) {
  const dialog = h(`dialog${selector}`, { 'aria-label': label, onclose: () => dialog.remove() }, ...content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Returns a function that gives a new AbortSignal, and aborts the one before, so that a late answer never wins. */
export function latestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

export const count = (n) => n.toLocaleString('en', n > 0 && n < 0.1 ? { maximumSignificantDigits: 1 } : { maximumFractionDigits: n < 10 ? 1 : 0 });
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export function duration(seconds) {
  if (seconds < 1) return `${count(seconds * 1000)} ms`;
  return seconds < 120 ? `${count(seconds)} s` : `${count(seconds / 60)} min`;
}
