// The dialog that creates, edits and deletes an entity.
import { lookup } from './api.js';
import { clash } from './clash.js';
import { button, errorBox, field, fill, form, h, latestOnly } from './dom.js';
import { Draft, propertiesOf } from './draft.js';
import { keyText, parseKey, partitionText } from './keys.js';
import { differences } from './merge.js';
import { PropertyList } from './property.js';
import { groupTree } from './tree.js';
import { earlierVersions } from './versions.js';
import { WorkDialog } from './workdialog.js';

class Editor {
  error = errorBox();
  title = h('h1.mono');
  about = h('p.caption.whole');
  keyArea = h('div.stack');
  notice = h('p.notice.warn', { role: 'alert' });
  clashes = h('div.stack');
  actions = h('div.row');
  group = h('div.stack');
  versions = h('div');
  newSignal = latestOnly();

  /** page.writing is called before each write, and page.written after one that applied, with a few words and the key if it exists. */
  constructor(partition, page) {
    Object.assign(this, { partition, page });
    const edited = () => { this.dialog.edited = true; };
    this.dialog = new WorkDialog('Entity', this.error);
    this.properties = new PropertyList(partition, edited);
    this.inputs = h('fieldset.stack', { oninput: edited }, this.keyArea, this.properties.element, this.notice, this.clashes);
    this.dialog.show(h('div.editor', {},
      form('.stack', () => this.save(), h('div', {}, this.title, this.about), this.inputs, this.error, this.dialog.prompts, this.actions),
      h('aside.stack', { 'aria-label': 'Entity group' }, h('h2', {}, 'Entity group'), this.group),
      this.versions));
  }

  name(key) { return keyText(key, this.partition); }

  /** Runs one thing at a time. The boxes are locked meanwhile, since what was typed in them would be lost. */
  async act(progress, work) {
    if (this.dialog.busy) return;
    const focused = document.activeElement;
    this.inputs.disabled = true;
    await this.dialog.run(progress, work);
    this.inputs.disabled = false;
    if (!this.dialog.inView) return;
    const awaiting = this.inputs.querySelector('[aria-invalid=true], .clash button') ?? this.dialog.prompts.querySelector('button');
    if (awaiting) awaiting.focus();
    else if (this.dialog.holds(focused)) focused.focus({ preventScroll: true }); // A failure stays in view.
    else this.start().focus();
  }

  start() { return this.keyBox || this.inputs.querySelector('[aria-label=Value]:enabled') || this.actions.firstChild; }

  /** Shows an entity as a strong read finds it, since the query that led here may have been stale. */
  open(key) {
    if (!this.draft) {
      fill(this.title, this.name(key));
      fill(this.actions, button('Close', () => this.dialog.dismiss()));
    }
    return this.act('Reading…', async () => {
      const [found] = await lookup(this.partition, [key]);
      if (!found) throw new Error(`${this.name(key)} no longer exists.`);
      this.begin(found);
      this.showGroup(key);
    });
  }

  async showGroup(key) {
    const signal = this.newSignal();
    const content = await groupTree(key, (other) => this.dialog.leave(() => this.open(other))).catch((error) => h('p.notice.bad', {}, error.message));
    if (!signal.aborted) fill(this.group, content);
  }

  create(keyStart) {
    this.begin(undefined, keyStart);
    if (!this.group.hasChildNodes()) {
      fill(this.group, h('p.muted', {}, 'The first kind and ID of a key name its group. An ancestor query reads a group consistently.'));
    }
    this.keyBox.focus();
    this.keyBox.setSelectionRange(keyStart.length, keyStart.length);
  }

  /** Starts a new edit, of an entity or else of an empty form with the start of a key. */
  begin(found, keyStart) {
    this.draft = new Draft(this.partition, found);
    Object.assign(this.dialog, { edited: false, subject: '' });
    this.properties.show(propertiesOf(found));
    if (!found) this.properties.add();
    for (const element of [this.notice, this.clashes, this.error]) fill(element);
    this.frame(keyStart);
  }

  /** Shows all that depends on which version the draft is based on. */
  frame(keyStart) {
    const { found } = this.draft;
    const key = found && this.name(found.entity.key);
    this.keyBox = !found && h('input.mono', { value: keyStart, required: '', spellcheck: 'false', placeholder: "Book, 'default', Greeting" });
    fill(this.title, key ?? 'New entity');
    fill(this.about, `In ${partitionText(this.partition)}.`, found && `\nVersion ${found.version}, written ${found.updateTime}.`);
    fill(this.keyArea, !found && field('Key (end it with a kind to be given an ID)', this.keyBox));
    fill(this.versions, found && earlierVersions(this.partition, found, (properties) => this.dialog.leave(() => this.goBackTo(properties))));
    fill(this.actions,
      button('Add property', () => this.dialog.busy || this.properties.add().focus()),
      found && button('New child', () => this.dialog.leave(() => this.create(`${key}, `))),
      found && button('Delete', () => this.dialog.ask('Delete this entity? Its descendants stay.', 'Keep it', 'Yes, delete', () => this.delete()), '.danger'),
      h('div.row.end', {}, button('Cancel', () => this.dialog.dismiss()), h('button.primary', {}, 'Save')));
  }

  /** Makes an edit of an earlier version's properties, to be saved as any other is. */
  goBackTo(properties) {
    this.properties.show(properties);
    this.dialog.edited = true;
    for (const element of [this.clashes, this.error]) fill(element);
    fill(this.notice, 'These are the values of an earlier version. Save to bring them back.');
    this.actions.querySelector('.primary').focus();
  }

  async key() {
    if (this.draft.found) return this.draft.found.entity.key;
    this.keyBox.ariaInvalid = true;
    const typed = parseKey(this.keyBox.value, this.partition);
    this.keyBox.ariaInvalid = null;
    const key = await this.draft.complete(typed);
    this.keyBox.value = this.name(key);
    return key;
  }

  save() {
    return this.act('Saving…', async () => {
      if (this.clashes.hasChildNodes()) throw new Error('Choose a value for each property that clashes.');
      const done = this.draft.found ? 'Saved' : 'Created';
      let properties = this.properties.read();
      this.page.writing();
      this.dialog.subject = this.title.textContent;
      const key = await this.key();
      this.dialog.subject = this.name(key);
      const kept = new Set();
      for (;;) {
        const outcome = await this.draft.write(key, properties);
        if (outcome.written) return this.finish(`${done} ${this.name(key)}${kept.size ? `, and kept another's change to ${[...kept].join(', ')}` : ''}.`, key);
        if (outcome.deleted) return this.offerToCreate(key);
        this.showMerge(outcome);
        if (outcome.clashes.length) return fill(this.notice, 'Nothing was written: another edit changed the same properties. Choose a value for each, and save.');
        outcome.taken.forEach((name) => kept.add(name));
        properties = outcome.merged;
      }
    });
  }

  showMerge({ merged, clashes, theirs }) {
    this.properties.show(merged);
    this.frame();
    const settled = () => {
      if (!this.clashes.hasChildNodes()) for (const element of [this.notice, this.error]) fill(element);
      (this.clashes.querySelector('button') ?? this.actions.querySelector('.primary')).focus();
    };
    fill(this.clashes, clashes.map((name) => clash(name, { mine: merged.get(name), theirs: theirs.get(name) }, this.partition,
      { take: () => this.properties.set(name, theirs.get(name)), settled })));
  }

  offerToCreate(key) {
    this.dialog.ask('Nothing was written: this entity was deleted since you opened it.', 'Not now', 'Create it again', () => {
      this.draft = new Draft(this.partition);
      this.frame(this.name(key));
      this.save();
    });
  }

  delete() {
    return this.act('Deleting…', async () => {
      const { found } = this.draft;
      this.dialog.subject = this.name(found.entity.key);
      this.page.writing();
      const newer = await this.draft.delete();
      if (!newer) return this.finish(`Deleted ${this.dialog.subject}.`);
      const changed = differences(propertiesOf(found), propertiesOf(newer));
      if (this.clashes.hasChildNodes()) throw new Error('Nothing was deleted: this entity has changed again. Choose a value for each property that clashes.');
      this.showMerge(this.draft.rebase(newer, this.properties.read()));
      return fill(this.notice, `Nothing was deleted: this entity was changed since you opened it${changed.length ? `, in ${changed.join(', ')}` : ''}. It is now shown with that change.`);
    });
  }

  finish(words, key) {
    this.dialog.end();
    this.page.written(words, key);
  }
}

export const editEntity = (partition, key, page) => new Editor(partition, page).open(key);
export const createEntity = (partition, keyStart, page) => new Editor(partition, page).create(keyStart);
