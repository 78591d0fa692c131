// A property that two edits changed, shown so that the difference cannot be missed.
import { button, h } from './dom.js';
import { canonical } from './merge.js';
import { editedAs, textOf, types } from './values.js';

const context = 40;

function describe(value, partition) {
  if (!value) return { about: 'removed', text: '' };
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

/** Returns the choice between two values. take is called if theirs is chosen, and settled after either. */
export function clash(name, values, partition, { take, settled }) {
  const [mine, theirs] = [values.mine, values.theirs].map((value) => describe(value, partition));
  const settle = () => {
    element.remove();
    settled();
  };
  const side = (whose, own, other, choice) => h('div.stack', {}, h('span.caption', {}, `${whose}: ${own.about}`), excerpt(own.text, other.text), choice);
  const element = h('div.card.clash', { role: 'group', 'aria-label': `Clash in ${name}` }, h('h2.whole', {}, name), h('div.columns', {},
    side('Yours', mine, theirs, button('Keep mine', settle)),
    side('Theirs', theirs, mine, button('Take theirs', () => { take(); settle(); }))));
  return element;
}
