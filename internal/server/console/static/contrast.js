// Two values of a property side by side, shown so that the difference cannot be missed.
import { h } from './dom.js';
import { canonical } from './merge.js';
import { editedAs, textOf, types } from './values.js';

const context = 40;

function describe(value, partition) {
  if (!value) return { about: 'absent', text: '' };
  const type = editedAs(value);
  const notes = [types[type].name, value.excludeFromIndexes && 'not indexed', value.meaning && `meaning ${value.meaning}`];
  return { about: notes.filter(Boolean).join(', '), text: textOf(canonical(value), partition) };
}

/** Shows the stretch of a text in which it differs from another, with a little of what is round it. */
function excerpt(ownText, otherText) {
  const [own, other] = [[...ownText], [...otherText]];
  const shorter = Math.min(own.length, other.length);
  let [start, tail] = [0, 0];
  while (start < shorter && own[start] === other[start]) start++;
  while (start + tail < shorter && own.at(-1 - tail) === other.at(-1 - tail)) tail++;
  const end = own.length - tail;
  const part = (from, to) => own.slice(Math.max(from, 0), to).join('');
  return h('pre.excerpt', {}, start > context && '…', part(start - context, start), ownText !== otherText && h('mark', {}, part(start, end)),
    part(end, end + context), tail > context && '…');
}

/** Each of the two sides has a label, a value unless the property is absent, and perhaps a choice to go below it. */
export function contrast(partition, ...sides) {
  const shown = sides.map(({ value }) => describe(value, partition));
  return h('div.columns.contrast', {}, sides.map(({ label, choice }, i) => h('div.stack', {},
    h('span.caption', {}, `${label}: ${shown[i].about}`), excerpt(shown[i].text, shown[1 - i].text), choice)));
}
