// The consistency lab: each replica's own answers, side by side, while links and nodes fail.
import { mutate, operator } from './api.js';
import { badge, button, card, duration, errorBox, fill, form, h, inline, option, poll } from './dom.js';
import { keyLiteral } from './keys.js';

const partition = { projectId: 'kindred-lab' };
const shown = 8;
const pause = 150;
const patience = 1200;
const control = (name, body, signal) => operator(`test/${name}`, body, signal);

/** One node's card. */
class Replica {
  state = h('span');
  delay = h('select', { onchange: () => this.lab.steer('delay', { node: this.number, millis: Number(this.delay.value) }) },
    [0, 200, 1000].map((millis) => option(millis, millis ? duration(millis / 1000) : 'none')));
  cut = button('', () => this.lab.toggleLink(this.number));
  stop = button('', () => this.lab.steer(this.node.running ? 'stop' : 'restart', { node: this.number }));

  constructor(lab, node) {
    Object.assign(this, { lab, number: node.node });
    this.element = h('section.card', { 'aria-label': `Node ${node.node}` },
      h('div.row', {}, h('h2', {}, `Node ${node.node}`), h('span.mono.muted.grow', {}, node.addr), this.state),
      h('div.row', {}, inline(h('span.muted', {}, 'Delay'), this.delay), h('span.grow'), this.cut, this.stop),
      h('div.answers', {}, this.answer('Global query', false), this.answer('Ancestor query', true)));
    this.update(node);
  }

  update(node) {
    this.node = node;
    const trouble = (!node.running && ['stopped', 'bad']) || (node.isolated && ['cut off', 'bad']) || (node.delayMillis && ['delayed', 'warn']);
    fill(this.state, badge(...(trouble || ['connected', 'good'])));
    this.delay.value = node.delayMillis;
    this.cut.textContent = node.isolated ? 'Reconnect' : 'Cut off';
    this.stop.textContent = node.running ? 'Stop' : 'Start';
    this.stop.disabled = node.answering;
    this.stop.title = node.answering ? 'This node serves the page.' : '';
  }

  answer(title, ancestor) {
    const list = h('div');
    const took = h('span.caption');
    const { lab } = this;
    poll(pause, lab.signal, async () => {
      // Only a write that was acknowledged before the query began can be missing from it.
      const due = lab.written.filter(({ grouped }) => grouped || !ancestor);
      const began = performance.now();
      // While a query is slow, the answer before it is only history.
      const slow = setTimeout(() => {
        list.ariaBusy = true;
        fill(took, 'asking…');
      }, patience);
      try {
        const reply = await control('query', { node: this.number, project: partition.projectId, namespace: lab.namespace, gql: lab.query(ancestor) }, lab.signal);
        fill(list, greetings((reply.batch.entityResults ?? []).map(({ entity }) => entity), due));
      } catch (error) {
        fill(list, h('p.notice.bad', {}, `Refused: ${error.message}`));
      }
      clearTimeout(slow);
      list.ariaBusy = false;
      fill(took, duration(Math.ceil(performance.now() - began) / 1000));
    });
    return h('div.stack', { role: 'group', 'aria-label': title }, h('div.row', {}, h('h3.grow', {}, title), took), list);
  }
}

/** Lists the newest greetings, marking those that were due and not found. */
function greetings(entities, due) {
  const found = entities.map(({ key, properties }) => ({ id: keyLiteral(key), grouped: key.path.length > 1, text: properties.text.stringValue, order: Number(properties.order.integerValue) }));
  const missing = due.filter(({ id }) => !found.some((other) => other.id === id)).map((greeting) => ({ ...greeting, missing: true }));
  const newest = [...found, ...missing].sort((a, b) => b.order - a.order).slice(0, shown);
  if (!newest.length) return h('p.muted', {}, 'No greetings');
  return h('ul', {}, newest.map((g) => h(`li.greeting${g.missing ? '.missing' : ''}`, {},
    h('span', {}, g.text), h('small', {}, g.missing ? 'missing' : g.grouped ? 'book' : 'root'))));
}

class Lab {
  // Each visit has a namespace of its own, and so starts empty.
  namespace = `visit-${Date.now()}`;
  written = [];
  order = 0;
  text = h('input.grow', { value: 'Hello', 'aria-label': 'Greeting', maxlength: 100 });
  outcome = h('span.caption', { role: 'status' }, 'Try it: delay node 2 by a second, and write a root.');
  error = errorBox();

  constructor(main, nodes, signal) {
    this.signal = signal;
    this.replicas = nodes.map((node) => new Replica(this, node));
    fill(main,
      h('h1', {}, 'Consistency lab'),
      h('p.muted.intro', {}, 'A global query reads one replica as it is: it always answers, and may miss a write. An ancestor query reads one entity group ' +
        'through a majority: it misses nothing, or else refuses. A group takes about one commit a second, while roots have no shared limit.'),
      form('.card', () => this.write(false),
        h('div.row', {}, this.text, h('button.primary', {}, 'Write as a root'), button('Write under the book', () => this.write(true), '.primary'),
          button('Flood the book', () => this.flood())),
        this.outcome),
      this.error,
      h('div.columns', {}, this.replicas.map((replica) => replica.element)));
  }

  query(ancestor) {
    return `SELECT * FROM Greeting ${ancestor ? "WHERE __key__ HAS ANCESTOR KEY(Book, 'lab') " : ''}ORDER BY \`order\` DESC LIMIT ${shown}`;
  }

  async commit(grouped) {
    const order = ++this.order;
    const text = `${this.text.value} ${order}`;
    const path = [...(grouped ? [{ kind: 'Book', name: 'lab' }] : []), { kind: 'Greeting' }];
    const { key } = await mutate(partition, { insert: {
      key: { partitionId: { namespaceId: this.namespace }, path },
      properties: { text: { stringValue: text }, order: { integerValue: String(order) } },
    } });
    this.written = [...this.written, { id: keyLiteral(key), grouped, text, order }].slice(-100);
    return text;
  }

  /** Runs some writes, and says what came of them and how long they took. */
  timed(writes) {
    const began = performance.now();
    fill(this.outcome, 'Writing…');
    return this.error.attempt(async () => {
      const words = await writes().finally(() => fill(this.outcome, 'The write failed.'));
      fill(this.outcome, `${words} in ${duration((performance.now() - began) / 1000)}.`);
    });
  }

  write(grouped) { return this.timed(async () => `"${await this.commit(grouped)}" was committed`); }

  /** Writes enough to use up the book's burst, so that the ceiling shows. */
  flood() {
    const commits = 16;
    return this.timed(async () => {
      const failures = (await Promise.allSettled(Array.from({ length: commits }, () => this.commit(true)))).map(({ reason }) => reason).filter(Boolean);
      const unexpected = failures.find(({ status }) => status !== 'ABORTED');
      if (unexpected) throw unexpected;
      return `Of ${commits} commits to one group, ${commits - failures.length} were admitted and ${failures.length} refused,`;
    });
  }

  toggleLink(number) {
    return this.steer('partition', { nodes: this.replicas.map(({ node }) => node).filter((node) => node.isolated !== (node.node === number)).map(({ node }) => node) });
  }

  steer(name, body) {
    return this.error.attempt(async () => {
      await control(name, body);
      (await control('nodes')).forEach((node, i) => this.replicas[i].update(node));
    });
  }
}

export async function showLab(main, _parameters, signal) {
  try {
    new Lab(main, await control('nodes', undefined, signal), signal);
  } catch (error) {
    if (signal.aborted) return;
    fill(main, card('The lab needs a development cluster',
      h('p', {}, 'It cuts links and stops nodes, which only ', h('code', {}, 'kindred dev'), ' allows.'), h('p.caption', {}, error.message)));
  }
}
