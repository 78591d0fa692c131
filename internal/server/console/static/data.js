// The Data page. What it shows is kept in the address, so that it can be reloaded and linked to.
import { listKeys, operator } from './api.js';
import { button, errorBox, field, fill, form, h, latestOnly, option } from './dom.js';
import { createEntity, editEntity } from './editor.js';
import { elementText, quote } from './keys.js';
import { Results } from './results.js';

const mostNames = 1000;
const selectAll = (kind) => `SELECT * FROM ${quote(kind, '`')}`;

class DataPage {
  boxes = {
    project: h('input', { list: 'projects', spellcheck: 'false', onchange: () => this.moved() }),
    database: h('input', { list: 'databases', placeholder: '(default)', spellcheck: 'false', onchange: () => this.moved() }),
    namespace: h('input', { list: 'namespaces', placeholder: '(default)', spellcheck: 'false', onchange: () => this.moved() }),
    q: h('textarea.query.mono', { 'aria-label': 'GQL', spellcheck: 'false', placeholder: 'SELECT * FROM Greeting ORDER BY date DESC', onkeydown: (event) => this.typed(event) }),
  };
  choices = { projects: h('datalist', { id: 'projects' }), databases: h('datalist', { id: 'databases' }), namespaces: h('datalist', { id: 'namespaces' }) };
  kinds = h('ul.menu', { 'aria-label': 'Kinds' });
  error = errorBox();
  done = h('p.notice.good', { role: 'status' });
  results = new Results((key) => editEntity(this.partition(), key, this.changed));
  newSignal = latestOnly();

  async show(main, parameters, signal) {
    const { project, database, namespace, q } = this.boxes;
    this.signal = signal;
    for (const [name, box] of Object.entries(this.boxes)) box.value = parameters.get(name) ?? '';
    fill(main, h('div.sidebar', {},
      h('aside.stack', {}, field('Project', project), field('Database', database), field('Namespace', namespace), Object.values(this.choices),
        h('div', {}, h('h3', {}, 'Kinds'), this.kinds)),
      h('div.stack', {},
        form('.card', () => this.run(), q, h('div.row', {},
          h('button.primary', {}, 'Run'), h('span.caption.grow', {}, 'Enter runs the query. Shift+Enter starts a new line.'),
          button('New entity', () => this.create()))),
        this.error, this.done, this.results.element)));
    this.results.clear('Loading…');
    // A token that is limited to projects may not list them, but can still name one.
    this.databases = await operator('databases', undefined, signal).catch(() => []);
    if (!project.value && this.databases.length) [project.value, database.value] = [this.databases[0].Project, this.databases[0].Database];
    await this.load();
  }

  partition() {
    const { project, database, namespace } = this.boxes;
    return { projectId: project.value.trim(), databaseId: database.value.trim(), namespaceId: namespace.value.trim() };
  }

  moved() {
    this.boxes.q.value = '';
    this.load();
  }

  /** Lists the partition's kinds, and runs the query, or else shows the first kind. written is a key that the lists may not show yet. */
  load(written) {
    const partition = this.partition();
    const signal = AbortSignal.any([this.signal, this.newSignal()]);
    const names = async (kind) => (await listKeys(partition, { kind: [{ name: kind }], limit: mostNames }, signal)).keys.map((key) => key.path[0].name).filter(Boolean);
    const offer = (list, values) => fill(list, [...new Set(values)].filter(Boolean).map((value) => option(value)));
    offer(this.choices.projects, this.databases.map((d) => d.Project));
    offer(this.choices.databases, this.databases.filter((d) => d.Project === partition.projectId).map((d) => d.Database));
    if (!written) fill(this.kinds, h('li.muted', {}, 'None'));
    return this.error.attempt(async () => {
      if (!written) this.results.clear(partition.projectId ? 'Choose a kind, or run a query.' : 'Type the name of a project. Any name will do: a project exists once it has an entity.');
      if (!partition.projectId) return;
      const [stored, namespaces] = await Promise.all([names('__kind__'), names('__namespace__')]);
      const kinds = [...new Set([...stored, written?.path.at(-1).kind])].filter((kind) => kind && !kind.startsWith('__')).sort();
      offer(this.choices.namespaces, namespaces);
      if (kinds.length) fill(this.kinds, kinds.map((kind) => h('li', {}, button(kind, () => this.run(selectAll(kind))))));
      if (this.boxes.q.value || kinds.length) await this.run(this.boxes.q.value || selectAll(kinds[0]));
      else this.results.clear('This namespace is empty. Make the first entity with New entity.');
    });
  }

  typed(event) {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    this.run();
  }

  async run(text = this.boxes.q.value) {
    this.boxes.q.value = text;
    this.kind = undefined;
    for (const item of this.kinds.querySelectorAll('button')) {
      item.ariaCurrent = selectAll(item.textContent) === text;
      if (item.ariaCurrent === 'true') this.kind = item.textContent;
    }
    const given = Object.entries(this.boxes).map(([name, box]) => [name, box.value]).filter(([, value]) => value);
    history.replaceState(null, '', `#data?${new URLSearchParams(given)}`);
    fill(this.done);
    if (this.hasProject()) await this.results.run(this.partition(), text);
  }

  hasProject() {
    const { project } = this.boxes;
    project.required = true;
    return project.reportValidity();
  }

  create() {
    if (this.hasProject()) createEntity(this.partition(), this.kind ? elementText({ kind: this.kind }) : '', this.changed);
  }

  changed = async (words, key) => {
    await this.load(key);
    fill(this.done, `${words} A query with no ancestor may take a moment to show it.`);
    if (document.activeElement === document.body) this.boxes.q.focus();
  };
}

export const showData = (main, parameters, signal) => new DataPage().show(main, parameters, signal);
