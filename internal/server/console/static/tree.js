// An entity group as a tree.
import { listKeys, operator } from './api.js';
import { button, h, plural } from './dom.js';
import { elementText, keyLiteral } from './keys.js';

const most = 200;

/** Nests keys by their paths. An ancestor need not have an entity, and then has no key. */
function nest(keys) {
  const top = { children: new Map() };
  for (const key of keys) {
    let node = top;
    for (const label of key.path.map((element) => elementText(element))) {
      if (!node.children.has(label)) node.children.set(label, { children: new Map() });
      node = node.children.get(label);
    }
    node.key = key;
  }
  return top;
}

function describe({ Term, Leader, Allowance }) {
  const ceiling = Allowance ? `It can take ${Math.floor(Allowance.Commits)} of ${Allowance.Burst} commits now.` : 'It has no commit ceiling.';
  return `Its Raft group is in term ${Term}${Leader ? `, led by ${Leader.Addr}` : ''}. ${ceiling}`;
}

/** Returns the elements that show the group of a key. Choosing an entity calls open with its key. */
export async function groupTree(current, open) {
  const root = { partitionId: current.partitionId, path: current.path.slice(0, 1) };
  const filter = { propertyFilter: { property: { name: '__key__' }, op: 'HAS_ANCESTOR', value: { keyValue: root } } };
  const [{ keys, more }, group] = await Promise.all([
    listKeys(root.partitionId, { filter, limit: most }),
    operator(`group?key=${encodeURIComponent(keyLiteral(root))}`).catch(() => null), // A token for one project may not ask.
  ]);
  const draw = ({ children }) => [...children].map(([label, node]) => {
    const item = node.key ? button(label, () => open(node.key), '.link.whole') : h('span.muted.whole', { title: 'No entity has this key' }, label);
    item.setAttribute('aria-current', Boolean(node.key) && keyLiteral(node.key) === keyLiteral(current));
    return h('li', {}, item, node.children.size > 0 && h('ul', {}, draw(node)));
  });
  return [
    h('ul.tree.mono', {}, draw(nest(keys))),
    h('p.caption', {}, more ? `The first ${most} entities. ` : `${plural(keys.length, 'key')} in use. `, group && describe(group)),
  ];
}
