// The Changes page: a project's change feed, as it happens.
import { lines, operator } from './api.js';
import { badge, button, count, empty, field, fill, form, h, option, table, update } from './dom.js';
import { labProject } from './experiment.js';
import { keyText } from './keys.js';
import { Live } from './live.js';
import { summary } from './values.js';

const mostRows = 100;
const mostProperties = 10;

/** Describes the properties that differ. Entities can be large, so a row keeps only this text. */
function differences(before, after, partition) {
  const [was, is] = [before, after].map((entity) => new Map(Object.entries(entity?.properties ?? {})));
  const shown = (value) => (value ? summary(value, partition).slice(0, 200) : 'absent');
  const names = [...new Set([...was.keys(), ...is.keys()])].filter((name) => JSON.stringify(was.get(name)) !== JSON.stringify(is.get(name))).sort();
  const texts = names.slice(0, mostProperties).map((name) => `${name}: ${[before && shown(was.get(name)), after && shown(is.get(name))].filter(Boolean).join(' → ')}`);
  return names.length > mostProperties ? [...texts, `and ${count(names.length - mostProperties)} more`] : texts;
}

function effectOf(change) {
  if (!change.old) return ['Created', 'good'];
  return change.new ? ['Updated', 'warn'] : ['Deleted', 'bad'];
}

class Feed {
  /** Newest first. */
  rows = [];
  seen = 0;
  paused = false;
  state = h('span.caption.grow');
  body = h('div');
  pause = button('Pause', () => this.togglePause());
  live = new Live([h('div.row', {}, this.state, this.pause), this.body]);
  element = h('section.card', { 'aria-label': 'Changes' }, this.live.element);

  constructor(project, kind, signal) {
    Object.assign(this, { project, kind, signal });
    this.draw();
    this.live.follow(50, signal, () => this.read());
  }

  /** Takes what has come. After a failure, the next call goes on from the last position. */
  async read() {
    const parameters = new URLSearchParams(Object.entries({ kind: this.kind, since: this.position }).filter(([, value]) => value));
    this.stream ??= lines(`/kindred/v1/projects/${encodeURIComponent(this.project)}/changes?${parameters}`, this.signal);
    try {
      for (const line of (await this.stream.next()).value) this.take(line);
    } catch (error) {
      this.stream = undefined;
      if (error.reason !== 'POSITION_LOST') throw error;
      this.position = undefined;
      this.add({ gap: true });
    }
    this.draw();
  }

  take({ time, position, changes }) {
    const partition = { projectId: this.project };
    [this.position, this.time] = [position, time];
    for (const change of changes.slice(-mostRows)) {
      this.add({ time, effect: effectOf(change), key: keyText(change.key, partition), differences: differences(change.old, change.new, partition) });
    }
  }

  add(row) {
    this.seen += 1;
    this.rows = [{ ...row, number: this.seen }, ...this.rows.slice(0, mostRows - 1)];
  }

  togglePause() {
    this.paused = !this.paused;
    fill(this.pause, this.paused ? 'Resume' : 'Pause');
    this.draw();
  }

  draw() {
    if (this.paused) return fill(this.state, 'Paused.');
    fill(this.state, this.time ? `Complete up to ${this.time.slice(11, 19)} UTC. The last ${mostRows} changes are shown, newest first.` : 'Connecting…');
    const cells = (row, i) => (row.gap ? ['', badge('Gap', 'bad'), 'The data was replaced, or this page fell too far behind.', ''] : [
      // The changes of one commit share a time, which stands once.
      row.time === this.rows[i - 1]?.time ? '' : h('span.mono', {}, row.time.slice(11, -1)),
      badge(...row.effect), h('span.mono.whole', {}, row.key), row.differences.map((text) => h('div.mono', { title: text }, text)),
    ]);
    const waiting = empty('Whatever is committed from now on appears here.');
    return update(this.body, this.rows.length ? table(['Commit, UTC', 'Change', 'Key', 'Properties'], this.rows.map(cells), this.rows.map((row) => String(row.number))) : waiting);
  }
}

export async function showChanges(main, parameters, signal) {
  const [project, kind] = ['project', 'kind'].map((name) => parameters.get(name) ?? '');
  const box = (value, more) => h('input', { value, spellcheck: 'false', autocapitalize: 'off', ...more });
  const boxes = { project: box(project, { list: 'projects', required: '' }), kind: box(kind, { placeholder: '(all)' }) };
  const choices = h('datalist', { id: 'projects' });
  const go = () => { location.hash = `#changes?${new URLSearchParams({ project: boxes.project.value.trim(), kind: boxes.kind.value })}`; };
  const shown = h('div.stack', {}, project ? new Feed(project, kind, signal).element : empty('Type the name of a project, and press Follow.'));
  fill(main, h('div.sidebar', {}, form('.stack', go, field('Project', boxes.project), field('Kind', boxes.kind), choices, h('button.primary', {}, 'Follow')), shown));

  // A token that is limited to projects may not list them, but can still name one.
  const projects = [...new Set((await operator('databases', undefined, signal).catch(() => [])).map((d) => d.Project))];
  fill(choices, projects.map((name) => option(name)));
  boxes.project.value ||= projects.find((name) => name !== labProject) ?? '';
}
