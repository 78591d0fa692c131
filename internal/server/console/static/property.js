// One property in the editor.
import { button, h, inline, option } from './dom.js';
import { typeOf, types } from './values.js';

/** Returns a row whose read() gives the property. Whatever was not touched is given back exactly as it came. */
export function propertyRow(partition, name = '', stored = { stringValue: '' }) {
  const storedType = stored.stringValue?.includes('\r') ? 'json' : typeOf(stored);
  const nameBox = h('input', { value: name, 'aria-label': 'Name', placeholder: 'name', spellcheck: 'false' });
  const typeBox = h('select', { 'aria-label': 'Type', onchange: adapt }, Object.entries(types).map(([type, about]) => option(type, about.name)));
  const text = types[storedType].write(storedType === 'json' ? stored : stored[storedType], partition);
  const textBox = h('textarea.mono', { value: text, rows: 1, 'aria-label': 'Value', spellcheck: 'false' });
  const indexed = h('input', { type: 'checkbox', checked: !stored.excludeFromIndexes });
  const shownName = nameBox.value;
  typeBox.value = storedType;

  // In an array each element says whether it is indexed, and JSON says so itself.
  function adapt() {
    textBox.placeholder = types[typeBox.value].example;
    textBox.disabled = typeBox.value === 'nullValue';
    indexed.disabled = ['arrayValue', 'json'].includes(typeBox.value);
  }

  function value() {
    const type = typeBox.value;
    const touched = type !== storedType || textBox.value !== text;
    const content = () => types[type].read(textBox.value, partition);
    if (type === 'json') return touched ? content() : stored;
    const result = touched ? { ...(type === storedType && stored), [type]: content() } : stored;
    return indexed.disabled ? result : { ...result, excludeFromIndexes: !indexed.checked };
  }

  const row = h('div.property', { role: 'group', 'aria-label': name || 'New property' },
    nameBox, typeBox, textBox, inline(indexed, 'Indexed'), button('Remove', () => row.remove(), '.link'));
  row.read = () => {
    try {
      return [nameBox.value === shownName ? name : nameBox.value, value()];
    } catch (error) {
      throw new Error(`${nameBox.value}: ${error.message}`);
    }
  };
  adapt();
  return row;
}
