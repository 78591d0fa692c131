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

/** Replaces an element's children, leaving out false and missing ones. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child !== false && child != null));
  return element;
}

export const button = (text, onclick, style = '') => h(`button${style}`, { type: 'button', onclick }, text);
export const field = (label, control) => h('label.field', {}, h('span.caption', {}, label), control);
export const inline = (...parts) => h('label.inline', {}, parts);
export const badge = (text, tone) => h(`span.badge.${tone}`, {}, text);
export const empty = (text) => h('p.empty', {}, text);
export const card = (title, ...content) => h('section.card', { 'aria-label': title }, h('h2', {}, title), ...content);
export const option = (value, text = value) => h('option', { value }, text);

export function table(headings, rows) {
  const head = h('tr', {}, headings.map((text) => h('th', { scope: 'col' }, text)));
  const body = rows.map((cells) => h('tr', {}, cells.map((cell) => h('td', {}, cell))));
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

/** Runs step again and again, with a pause between, while the page is in view and until signal aborts. */
export async function poll(pause, signal, step) {
  while (!signal.aborted) {
    if (!document.hidden) await step();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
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
