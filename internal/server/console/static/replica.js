// One node's card in the lab: its state, its controls, and its own answers to two queries.
import { operator } from './api.js';
import { badge, button, duration, h, inline, option, update } from './dom.js';
import { greetingOf, labProject, labQuery, shown } from './experiment.js';
import { poll } from './live.js';

const pause = 150;
const patience = 1200;
const delays = [0, 200, 1000];

// A browser opens six connections to a node. Queries that hang must leave some for the controls.
let freeTurns = 4;
const waiting = [];

async function inTurn(work) {
  if (freeTurns > 0) freeTurns--;
  else await new Promise((resolve) => waiting.push(resolve));
  try {
    return await work();
  } finally {
    if (waiting.length) waiting.shift()();
    else freeTurns++;
  }
}

function stateOf(node, nodes) {
  if (!node.running) return ['stopped', 'bad'];
  if (!node.reaches.length && nodes.length > 1) return [node.isolated ? 'cut off' : 'alone', 'bad'];
  if (node.isolated) return [`split off with ${node.reaches.map((i) => nodes[i].addr).join(', ')}`, 'warn'];
  return node.delayMillis ? ['delayed', 'warn'] : ['connected', 'good'];
}

/** Lists the newest greetings, marking those that were due and not found. */
function greetings(found, due) {
  const missing = due.filter(({ rank }) => !found.some((other) => other.rank === rank)).map((greeting) => ({ ...greeting, missing: true }));
  const newest = [...found, ...missing].sort((a, b) => a.rank - b.rank).slice(0, shown);
  if (!newest.length) return h('p.muted', {}, 'No greetings');
  return h('ul', {}, newest.map((g) => h(`li.greeting${g.missing ? '.missing' : ''}`, { 'data-key': g.rank },
    h('span', {}, g.text), h('small', {}, g.missing ? 'missing' : g.grouped ? 'book' : 'root'))));
}

export class Replica {
  state = h('span');
  delay = h('select', { onchange: () => this.steer('delay', { millis: Number(this.delay.value) }) });
  cut = button('', () => this.steer('cut', { cut: !this.node.isolated }));
  stop = button('', () => this.steer(this.node.running ? 'stop' : 'restart'));

  /** Each control names one node and the state that it wants, so that it undoes nothing that another tab did. */
  constructor(node, { experiment, steer, signal }) {
    Object.assign(this, { node, experiment, signal, steer: (name, body) => steer(name, { node: node.node, ...body }) });
    this.element = h('section.card', { 'aria-label': node.addr },
      h('div.row', {}, h('h2', {}, node.addr), h('span.mono.muted.grow', {}, node.id), this.state),
      h('div.row', {}, inline(h('span.muted', {}, 'Delay'), this.delay), h('div.row.end', {}, this.cut, this.stop)),
      h('div.answers', {}, this.answer('Global query', false), this.answer('Ancestor query', true)));
  }

  /** Shows the node's state. The delay's menu is left alone, since it may be in use, unless the delay has changed or force is set. */
  update(nodes, force) {
    const node = nodes[this.node.node];
    if (force || node.delayMillis !== this.node.delayMillis) {
      update(this.delay, [...new Set([...delays, node.delayMillis])].map((millis) => option(millis, millis ? duration(millis / 1000) : 'none')));
      this.delay.value = node.delayMillis;
    }
    this.node = node;
    update(this.state, badge(...stateOf(node, nodes)));
    update(this.cut, node.isolated ? 'Reconnect' : 'Cut off');
    update(this.stop, node.running ? 'Stop' : 'Start');
    this.stop.disabled = node.answering;
    this.stop.title = node.answering ? 'This node serves the page.' : '';
  }

  showUnknown() { update(this.state, badge('unknown', 'plain')); }

  async query(ancestor) {
    const { experiment } = this;
    // Only a write that was known to be stored before the query began can be missing from it.
    const due = experiment.greetings('committed', 'seen').filter(({ grouped }) => grouped || !ancestor);
    const request = { node: this.node.node, project: labProject, namespace: experiment.state.namespace, gql: labQuery(ancestor) };
    try {
      const { batch } = await operator('test/query', request, this.signal);
      const found = (batch.entityResults ?? []).map(({ entity }) => greetingOf(entity));
      experiment.saw(found);
      return greetings(found, due);
    } catch (error) {
      return h('p.notice.bad', {}, error.status ? `Refused: ${error.message}` : 'No answer');
    }
  }

  answer(title, ancestor) {
    const list = h('div');
    const took = h('span.caption');
    poll(pause, this.signal, async () => {
      // While a query is slow, the answer before it is only history.
      const slow = setTimeout(() => {
        list.ariaBusy = true;
        update(took, 'asking…');
      }, patience);
      await inTurn(async () => {
        const began = performance.now();
        update(list, await this.query(ancestor));
        update(took, duration(Math.ceil(performance.now() - began) / 1000));
      });
      clearTimeout(slow);
      list.ariaBusy = false;
    });
    return h('div.stack', { role: 'group', 'aria-label': title }, h('div.row', {}, h('h3.grow', {}, title), took), list);
  }
}
