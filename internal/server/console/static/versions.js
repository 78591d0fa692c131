// An entity's earlier versions. Each is found by a read of the moment before the next was written.
import { lookup } from './api.js';
import { contrast } from './contrast.js';
import { button, errorBox, fill, h } from './dom.js';
import { propertiesOf } from './draft.js';
import { differences } from './merge.js';

const atOnce = 10;

/** Subtracts a microsecond, which a Date cannot hold, from a time in UTC. */
function justBefore(time) {
  const [whole, fraction = ''] = time.slice(0, -1).split('.');
  const micros = Date.parse(`${whole}Z`) * 1000 + Number(fraction.padEnd(6, '0').slice(0, 6)) - 1;
  return `${new Date(micros / 1000).toISOString().slice(0, 19)}.${String(micros % 1e6).padStart(6, '0')}Z`;
}

/** Returns the version that another replaced, or else why there is none. */
async function replacedBy(partition, { entity, updateTime }) {
  try {
    const [earlier] = await lookup(partition, [entity.key], { readTime: justBefore(updateTime) });
    return earlier ? { earlier } : { end: `It was created at ${updateTime}.` };
  } catch (error) {
    if (error.status !== 'FAILED_PRECONDITION') throw error;
    return { end: `The cluster's history does not reach back before ${updateTime}.` };
  }
}

function card(partition, version, next, use) {
  const [own, later] = [propertiesOf(version), propertiesOf(next)];
  const changes = differences(own, later).sort().map((name) => h('div.stack', {}, h('strong.whole', {}, name),
    contrast(partition, { label: 'Was', value: own.get(name) }, { label: 'Became', value: later.get(name) })));
  return h('div.card', { role: 'group', 'aria-label': `Version ${version.version}` },
    h('p.caption.whole', {}, `Written ${version.updateTime}, and replaced ${next.updateTime}.`),
    changes.length ? changes : h('p.muted', {}, 'No property changed.'),
    h('div.row', {}, button('Use these values', () => use(own))));
}

/** Returns a list of the versions before one, newest first, which is read only on request. Choosing one calls use with its properties. */
export function earlierVersions(partition, found, use) {
  const [list, error, status] = [h('div.stack'), errorBox(), h('p.caption.whole', { role: 'status', tabindex: -1 })];
  let oldest = found;
  async function readMore() {
    for (let n = 0; n < atOnce; n++) {
      const { earlier, end } = await replacedBy(partition, oldest);
      if (end) return end;
      list.append(card(partition, earlier, oldest, use));
      oldest = earlier;
    }
    return '';
  }
  const more = button('Show earlier versions', async () => {
    if (status.textContent) return;
    fill(status, 'Reading…');
    let end = '';
    await error.attempt(async () => { end = await readMore(); });
    fill(status, end);
    if (!end) return;
    if (document.activeElement === more) status.focus({ preventScroll: true });
    more.remove();
  });
  return h('section.stack', { 'aria-label': 'Earlier versions' }, h('h2', {}, 'Earlier versions'), list, error, h('div.row', {}, more, status));
}
