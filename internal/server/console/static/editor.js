// The dialog that creates, edits and deletes an entity.
import { mutate, rpc } from './api.js';
import { button, errorBox, field, fill, form, h, modal, table } from './dom.js';
import { keyText, parseKey } from './keys.js';
import { propertyRow } from './property.js';
import { groupTree } from './tree.js';
import { summary } from './values.js';

const propertiesOf = (found) => Object.entries(found.entity.properties ?? {});

class Editor {
  error = errorBox();
  rows = h('div.stack.properties');
  notice = h('div.stack');
  title = h('h1.mono');
  keyArea = h('div.stack');
  actions = h('div.row');
  group = h('div.stack');

  /** changed is called with a few words after each write. */
  constructor(partition, changed) {
    Object.assign(this, { partition, changed });
    this.dialog = modal('.wide', 'Entity', h('div.editor', {},
      form('.stack', () => this.act(() => this.save()), this.title, this.keyArea, this.rows, this.notice, this.error, this.actions),
      h('aside.stack', { 'aria-label': 'Entity group' }, h('h2', {}, 'Entity group'), this.group)));
  }

  /** Runs one thing at a time, so that a second press cannot insert twice. */
  async act(work) {
    if (this.busy) return;
    this.busy = true;
    await this.error.attempt(work);
    this.busy = false;
  }

  async lookup(key) {
    return (await rpc(this.partition, 'lookup', { keys: [key] })).found?.[0];
  }

  /** Shows an entity as a strong read finds it, since the query that led here may have been stale. */
  open(key) {
    return this.act(async () => {
      if (!this.actions.hasChildNodes()) fill(this.actions, button('Close', () => this.dialog.close()));
      const found = await this.lookup(key);
      if (!found) throw new Error(`${keyText(key, this.partition)} no longer exists.`);
      this.show(found);
      fill(this.group, await groupTree(key, (other) => this.open(other)));
    });
  }

  /** Shows an entity, or else an empty form with the start of a key. */
  show(found, keyStart) {
    this.found = found;
    this.keyBox = !found && h('input.mono', { value: keyStart, required: '', spellcheck: 'false', placeholder: "Book, 'default', Greeting" });
    const key = found && keyText(found.entity.key, this.partition);
    fill(this.title, found ? key : 'New entity');
    fill(this.keyArea, found ? h('p.caption', {}, `Version ${found.version}, written ${found.updateTime}`) : field('Key (end it with a kind to be given an ID)', this.keyBox));
    fill(this.rows, found ? propertiesOf(found).map(([name, value]) => propertyRow(this.partition, name, value)) : propertyRow(this.partition));
    fill(this.notice);
    fill(this.actions,
      button('Add property', () => this.rows.appendChild(propertyRow(this.partition)).firstChild.focus()),
      found && button('New child', () => this.show(undefined, `${key}, `)),
      h('span.grow'),
      found && button('Delete', () => this.confirmDelete(), '.danger'),
      button('Cancel', () => this.dialog.close()),
      h('button.primary', {}, 'Save'));
    if (!this.group.hasChildNodes() && !found) {
      fill(this.group, h('p.muted', {}, 'The first kind and ID of a key name its group. An ancestor query reads a group consistently, and the commit ceiling applies to each group.'));
    }
    (this.keyBox || this.rows.querySelector('textarea:enabled') || this.actions.firstChild).focus();
  }

  properties() {
    const all = [...this.rows.children].map((row) => row.read()).filter(([name, value]) => name !== '' || value.stringValue !== '');
    const twice = all.find(([name], i) => all.findIndex(([other]) => other === name) !== i);
    if (twice) throw new Error(`Two properties are named ${twice[0]}.`);
    return Object.fromEntries(all);
  }

  async save() {
    if (this.found) return this.change('Saved', { upsert: { key: this.found.entity.key, properties: this.properties() } });
    const key = parseKey(this.keyBox.value, this.partition);
    const result = await mutate(this.partition, { insert: { key, properties: this.properties() } });
    this.finish('Created', result.key ?? key);
  }

  confirmDelete() {
    const keep = button('Keep it', () => fill(this.notice));
    fill(this.notice, h('div.notice.bad.row', {}, h('span.grow', {}, 'Delete this entity? Its descendants stay.'), keep,
      button('Yes, delete', () => this.act(() => this.change('Deleted', { delete: this.found.entity.key })), '.danger')));
    keep.focus();
  }

  /** Applies a mutation only to the version that is on the screen. */
  async change(done, mutation) {
    const { key } = this.found.entity;
    const result = await mutate(this.partition, { ...mutation, baseVersion: this.found.version });
    if (!result.conflictDetected) return this.finish(done, key);

    const newer = await this.lookup(key);
    const replace = () => this.act(async () => {
      if (newer) {
        this.found = newer;
        return this.save();
      }
      await mutate(this.partition, { insert: { key, properties: this.properties() } });
      this.finish('Created', key);
    });
    fill(this.notice,
      h('p.notice.warn', { role: 'alert' }, `Nothing was written: this entity was ${newer ? 'changed since you opened it. It now holds:' : 'deleted since you opened it.'}`),
      newer && table(['Property', 'Newer value'], propertiesOf(newer).map(([name, value]) => [name, h('span.mono', {}, summary(value, this.partition))])),
      h('div.row', {}, newer && button('Edit the newer version', () => this.show(newer)), mutation.upsert && button('Write mine anyway', replace, '.danger')));
  }

  finish(done, key) {
    this.dialog.close();
    this.changed(`${done} ${keyText(key, this.partition)}.`, key);
  }
}

export const editEntity = (partition, key, changed) => new Editor(partition, changed).open(key);
export const createEntity = (partition, keyStart, changed) => new Editor(partition, changed).show(undefined, keyStart);
