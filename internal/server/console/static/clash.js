// A property that two edits changed.
import { contrast } from './contrast.js';
import { button, h } from './dom.js';

/** Returns the choice between two values. take is called if theirs is chosen, and settled after either. */
export function clash(name, { mine, theirs }, partition, { take, settled }) {
  const settle = () => {
    element.remove();
    settled();
  };
  const element = h('div.card.clash', { role: 'group', 'aria-label': `Clash in ${name}` }, h('h2.whole', {}, name), contrast(partition,
    { label: 'Yours', value: mine, choice: button('Keep mine', settle) },
    { label: 'Theirs', value: theirs, choice: button('Take theirs', () => { take(); settle(); }) }));
  return element;
}
