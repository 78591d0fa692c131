// The Data page. It shows the place that the address names, and moves only by changing the address.
import { listKeys, operator } from './api.js';
import { button, field, fill, form, h, latestOnly, option, update } from './dom.js';
import { createEntity, editEntity } from './editor.js';
import { labProject } from './experiment.js';
import { elementText, isReserved, quote } from './keys.js';
import { Live } from './live.js';
import { addressOf, partitionOf, readPlace, remember } from './place.js';
import { Results } from './results.js';

const mostNames = 1000;
const selectAll = (kind) => `SELECT * FROM ${quote(kind, '`')}`;
const offer = (list, values) => update(list, [...new Set(values)].filter(Boolean).map((value) => option(value)));
const partitionBox = (list, placeholder, onchange) => h('input', { list, placeholder, onchange, spellcheck: 'false', autocapitalize: 'off' });

// A token that is limited to projects may not list them, but can still name one.
const listDatabases = (signal) => operator('databases', undefined, signal).catch(() => []);

class DataPage {
  boxes = {
    project: partitionBox('projects', '', () => this.go()),
    database: partitionBox('databases', '(default)', () => this.go()),
    namespace: partitionBox('namespaces', '(default)', () => this.go()),
    q: h('textarea.query.mono', { 'aria-label': 'GQL', rows: 2, spellcheck: 'false', placeholder: 'SELECT * FROM Greeting ORDER BY date DESC', onkeydown: (event) => this.typed(event) }),
  };
  choices = { projects: h('datalist', { id: 'projects' }), databases: h('datalist', { id: 'databases' }), namespaces: h('datalist', { id: 'namespaces' }) };
  menu = h('ul.menu', { 'aria-label': 'Kinds', onclick: (event) => this.chose(event.target.closest('a')) });
  live = new Live(this.menu);
  done = h('p.notice.good', { role: 'status' });
  results = new Results({
    open: (key) => editEntity(partitionOf(this.place), key, this),
    turn: (page) => this.move({ ...this.place, q: this.query, page }),
    addressOfKind: (kind) => this.addressOfKind(kind),
  });
  element = h('div.sidebar', {},
    h('aside.stack', {}, field('Project', this.boxes.project), field('Database', this.boxes.database), field('Namespace', this.boxes.namespace),
      Object.values(this.choices), h('div', {}, h('h3', {}, 'Kinds'), this.live.element)),
    h('div.stack', {},
      form('.card', () => this.run(), this.boxes.q, h('div.row', {},
        h('button.primary', {}, 'Run'), h('span.caption.grow', {}, 'Enter runs the query. Shift+Enter starts a new line.'),
        button('New entity', () => this.create()))),
      this.done, this.results.element));
  newSignal = latestOnly();
  /** The query that is shown while the address has none. */
  suggested = '';

  get query() { return this.place.q || this.suggested; }

  addressOfKind(kind) { return addressOf({ ...this.place, q: selectAll(kind), page: 0 }); }

  async show(main, place, signal) {
    this.signal = signal;
    if (!this.element.isConnected) fill(main, this.element);
    this.arrive(place);
    if (place.project !== null) return;
    const databases = await listDatabases(signal);
    const first = databases.find((d) => d.Project !== labProject) ?? databases[0];
    if (!first || signal.aborted || Object.values(this.boxes).some((box) => box.value)) return;
    const chosen = { ...place, project: first.Project, database: first.Database };
    history.replaceState(null, '', addressOf(chosen));
    this.arrive(chosen);
  }

  /** Moves to the place that the boxes name. A suggested query stays behind, unless it is asked for. */
  go(asked = false) {
    const { project, database, namespace, q } = this.boxes;
    const own = asked || q.value !== this.suggested;
    this.move({ project: project.value.trim(), database: database.value.trim(), namespace: namespace.value.trim(), q: own ? q.value : '', page: 0 });
  }

  move(place) {
    if (addressOf(place) !== addressOf(this.place)) history.pushState(null, '', addressOf(place));
    this.arrive(place);
  }

  arrive(place) {
    const changed = (...parts) => parts.some((part) => place[part] !== this.place?.[part]);
    if (changed('project', 'database', 'namespace')) this.kinds = this.newKind = this.live.since = undefined;
    if (changed('project', 'database', 'namespace', 'q')) {
      // While the query stays the same, so does whatever has been typed since.
      if (!this.place || place.q !== this.query) this.boxes.q.value = place.q;
      this.suggested = '';
      for (const name of ['project', 'database', 'namespace']) this.boxes[name].value = place[name] ?? '';
    }
    this.place = place;
    if (place.project !== null) remember(place);
    fill(this.done);
    this.refresh();
  }

  refresh() {
    this.showKinds();
    const signal = AbortSignal.any([this.signal, this.newSignal()]);
    this.live.follow(3000, signal, () => this.list(signal));
    if (!this.place.project) this.results.clear('Type the name of a project. Any name will do: a project exists once it has an entity.');
    else if (this.query) this.results.show(partitionOf(this.place), this.query, this.place.page);
    else this.results.clear('Choose a kind, or run a query.');
  }

  /** Lists what there is to choose from. With no query, it shows the first kind. */
  async list(signal) {
    const partition = partitionOf(this.place);
    const names = async (kind) => (await listKeys(partition, { kind: [{ name: kind }], limit: mostNames }, signal)).keys.map((key) => key.path[0].name);
    listDatabases(signal).then((databases) => {
      if (signal.aborted) return;
      offer(this.choices.projects, databases.map((d) => d.Project));
      offer(this.choices.databases, databases.filter((d) => d.Project === partition.projectId).map((d) => d.Database));
    });
    if (!partition.projectId) return;
    const [kinds, namespaces] = await Promise.all([names('__kind__'), names('__namespace__')]);
    signal.throwIfAborted();
    offer(this.choices.namespaces, namespaces);
    if (kinds.includes(this.newKind)) this.newKind = undefined;
    this.kinds = [...kinds, this.newKind].filter((kind) => kind && !isReserved(kind)).sort();
    if (!this.query && this.kinds.length) {
      this.suggested = selectAll(this.kinds[0]);
      this.boxes.q.value ||= this.suggested;
      this.results.show(partition, this.suggested, this.place.page);
    }
    if (!this.query) this.results.clear('This namespace is empty. Make the first entity with New entity.');
    this.showKinds();
  }

  showKinds() {
    const item = (kind) => h('li', { 'data-key': kind }, h('a', { href: this.addressOfKind(kind), 'aria-current': selectAll(kind) === this.query && 'true' }, kind));
    const none = h('li.muted', {}, this.kinds || !this.place.project ? 'None' : '…');
    update(this.menu, this.kinds?.length ? this.kinds.map(item) : none);
  }

  /** Following a link to the present address does nothing by itself. */
  chose(link) {
    if (!link) return;
    this.boxes.q.value = selectAll(link.textContent);
    if (link.hash === location.hash) this.refresh();
  }

  typed(event) {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    this.run();
  }

  hasProject() {
    const { project } = this.boxes;
    project.required = true;
    return project.reportValidity();
  }

  run() {
    if (this.hasProject()) this.go(true);
  }

  create() {
    const kind = this.kinds?.find((name) => selectAll(name) === this.query);
    if (this.hasProject()) createEntity(partitionOf(this.place), kind ? elementText({ kind }) : '', this);
  }

  writing() { fill(this.done); }

  written(words, key) {
    const { projectId, databaseId = '', namespaceId = '' } = key?.partitionId ?? {};
    const here = projectId === this.place.project && databaseId === this.place.database && namespaceId === this.place.namespace;
    this.newKind = here ? key.path.at(-1).kind : undefined; // The node may not list it yet.
    fill(this.done, words, this.results.eventual && ' This query is eventual, and may take a moment to show it.');
    if (!this.signal.aborted) this.refresh();
  }
}

// There is one page for the life of the tab, so that a look at another loses nothing.
const page = new DataPage();

export const showData = (main, parameters, signal) => page.show(main, readPlace(parameters), signal);
