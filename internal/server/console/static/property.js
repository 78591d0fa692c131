// The properties in the editor, a row each.
import { button, fill, h, inline, option } from './dom.js';
import { editedAs, textOf, types } from './values.js';

/** Wraps a text box so that it is as tall as its text. The wrapper's style lays an unseen copy behind it. */
function growing(box) {
  const wrapper = h('div.growing', {}, box);
  const copy = () => { wrapper.dataset.text = box.value.slice(0, 4000); };
  box.addEventListener('input', copy);
  copy();
  return wrapper;
}

function submitOnEnter(event) {
  if (event.key !== 'Enter' || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

let rowsMade = 0;

class Row {
  problem = h('p.problem', { id: `problem-${++rowsMade}` });

  constructor(list, name = '', stored = { stringValue: '' }) {
    const { partition } = list;
    const box = (selector, label, value, more) => h(selector, { value, rows: 1, 'aria-label': label, 'aria-describedby': this.problem.id, spellcheck: 'false', ...more });
    this.nameBox = box('textarea', 'Name', name, { placeholder: 'name', onkeydown: submitOnEnter });
    this.textBox = box('textarea', 'Value', textOf(stored, partition));
    this.typeBox = h('select', { 'aria-label': 'Type', onchange: () => this.adapt() }, Object.entries(types).map(([type, about]) => option(type, about.name)));
    this.typeBox.value = editedAs(stored);
    this.indexed = h('input', { type: 'checkbox', checked: !stored.excludeFromIndexes });
    Object.assign(this, { partition, stored, storedName: name, shown: { name: this.nameBox.value, text: this.textBox.value, type: this.typeBox.value } });
    this.element = h('div.property', { role: 'group', 'aria-label': name || 'New property', oninput: () => this.mark() },
      growing(this.nameBox), this.typeBox, growing(this.textBox), inline(this.indexed, 'Indexed'), button('Remove', () => list.remove(this), '.link'), this.problem);
    this.adapt();
  }

  // In an array each element says whether it is indexed, and JSON says so itself.
  adapt() {
    const type = this.typeBox.value;
    this.textBox.placeholder = types[type].example;
    this.textBox.disabled = type === 'nullValue';
    this.indexed.disabled = ['arrayValue', 'json'].includes(type);
  }

  get name() { return this.nameBox.value === this.shown.name ? this.storedName : this.nameBox.value; }

  get blank() { return this.name === '' && this.textBox.value === ''; }

  /** Whatever was not touched is given back exactly as it came. */
  value() {
    const { stored, shown } = this;
    const type = this.typeBox.value;
    const touched = type !== shown.type || this.textBox.value !== shown.text;
    const content = () => types[type].read(this.textBox.value, this.partition);
    if (type === 'json') return touched ? content() : stored;
    const result = touched ? { ...(type === shown.type && stored), [type]: content() } : stored;
    return this.indexed.disabled ? result : { ...result, excludeFromIndexes: !this.indexed.checked };
  }

  /** Marks one box as wrong, or none. */
  mark(wrong, problem) {
    for (const box of [this.nameBox, this.textBox]) box.ariaInvalid = box === wrong ? true : null;
    fill(this.problem, problem);
  }
}

export class PropertyList {
  rows = [];
  element = h('div.stack.properties');

  /** removed is called when the user removes a row. */
  constructor(partition, removed) { Object.assign(this, { partition, removed }); }

  show(properties) {
    this.rows = [];
    fill(this.element);
    for (const [name, value] of properties) this.add(name, value);
  }

  /** Adds a row, and returns its first box. */
  add(name, value) {
    const row = new Row(this, name, value);
    this.rows.push(row);
    this.element.append(row.element);
    return row.nameBox;
  }

  remove(row) {
    const next = this.rows[this.rows.indexOf(row) + 1];
    (next?.nameBox ?? this.element.closest('form').querySelector(':scope > .row button')).focus();
    this.drop(row);
    this.removed();
  }

  drop(row) {
    this.rows = this.rows.filter((other) => other !== row);
    row.element.remove();
  }

  /** Replaces one property, or with no value takes it out. */
  set(name, value) {
    const old = this.rows.find((row) => row.name === name);
    if (value) this.add(name, value);
    if (value && old) old.element.before(this.rows.at(-1).element);
    if (old) this.drop(old);
  }

  /** Returns the properties as a Map, or else marks every row that is wrong and throws. */
  read() {
    const properties = new Map();
    const rows = this.rows.filter((row) => !row.blank);
    for (const row of this.rows) row.mark();
    for (const row of rows) {
      try {
        if (row.name === '') row.mark(row.nameBox, 'A property needs a name.');
        else if (properties.has(row.name)) row.mark(row.nameBox, 'Another property has this name.');
        else properties.set(row.name, row.value());
      } catch (error) {
        row.mark(row.textBox, error.message);
      }
    }
    if (properties.size < rows.length) throw new Error('Correct the marked properties, and save again.');
    return properties;
  }
}
