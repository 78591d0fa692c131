// A dialog that holds work, and lets none of it go without a question.
import { button, fill, h } from './dom.js';

const tray = document.getElementById('tray');

export class WorkDialog {
  /** Whether closing would lose something. */
  edited = false;
  busy = false;
  /** Names what is being written, or last failed to be. */
  subject = '';
  progress = h('p.notice', { role: 'status' });
  question = h('div.stack');
  prompts = h('div.prompts', {}, this.progress, this.question);
  /** Stands for the dialog, on every page, while that is out of view and not done. */
  reminder = h('div.notice.row', { role: 'status' });
  life = new AbortController();

  /** error is the box in which failures show. */
  constructor(label, error) {
    this.error = error;
    this.element = h('dialog.wide', {
      'aria-label': label,
      // A browser lets a page refuse a cancel only once in a row, so Escape is taken before it becomes one.
      onkeydown: (event) => event.key === 'Escape' && !event.isComposing && this.cancel(event),
      oncancel: (event) => this.cancel(event),
      onclose: () => this.closed(),
    });
    addEventListener('beforeunload', (event) => this.unfinished && event.preventDefault(), { signal: this.life.signal });
  }

  get unfinished() { return this.edited || this.subject !== ''; }

  get inView() { return this.element.open; }

  holds(element) { return element !== this.element && this.element.contains(element); }

  show(content) {
    document.body.append(fill(this.element, content));
    this.element.showModal();
  }

  cancel(event) {
    event.preventDefault();
    this.dismiss();
  }

  /** Closes the dialog. Work that is under way goes on. */
  dismiss() {
    if (this.busy) this.element.close();
    else this.leave(() => this.end());
  }

  /** Calls next, once the user has agreed to lose any edit. */
  leave(next) {
    if (this.busy) return;
    if (this.edited) this.ask('Discard your changes?', 'Keep editing', 'Discard', next);
    else next();
  }

  ask(text, no, yes, agreed) {
    const asker = this.question.contains(document.activeElement) ? this.asker : document.activeElement;
    const withdraw = () => {
      fill(this.question);
      asker.focus();
    };
    const refuse = button(no, withdraw);
    this.asker = asker;
    fill(this.question, h('div.notice.warn.row', { role: 'alert' }, h('span.words', {}, text),
      h('div.row.end', {}, refuse, button(yes, () => { withdraw(); agreed(); }, '.danger'))));
    refuse.focus();
  }

  /** Runs work, and shows its progress and its failure, even if the dialog is closed meanwhile. */
  async run(progress, work) {
    [this.busy, this.subject] = [true, ''];
    fill(this.progress, progress);
    fill(this.question);
    fill(this.error);
    this.progress.scrollIntoView({ block: 'nearest' });
    await this.error.attempt(work);
    this.busy = false;
    fill(this.progress);
    this.error.scrollIntoView({ block: 'nearest' });
    this.closed();
  }

  /** Sees to a dialog that is out of view. */
  closed() {
    if (this.life.signal.aborted || this.inView) return;
    if (this.unfinished) this.remind();
    else this.end();
  }

  remind() {
    const words = this.progress.textContent || this.error.textContent || 'This change is not saved.';
    const back = () => {
      this.reminder.remove();
      this.element.showModal();
    };
    this.reminder.classList.toggle('bad', !this.busy);
    tray.append(fill(this.reminder, h('span.words', {}, this.subject && `${this.subject}: `, words), button('Back to the edit', back)));
  }

  /** Closes the dialog for good. */
  end() {
    this.life.abort();
    this.element.close();
    this.element.remove();
    this.reminder.remove();
  }
}
