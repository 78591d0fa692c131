// Parts of a page that follow the cluster, and say so when they no longer do.
import { holdUp } from './api.js';
import { h } from './dom.js';

/** How long past its turn an answer may be before what it would replace is stale. A node waits less for its own peers. */
const patience = 4000;

/** Runs step again and again, with a pause between, while the page is in view and until signal aborts. */
export async function poll(pause, signal, step) {
  while (!signal.aborted) {
    if (!document.hidden) await step();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

export class Live {
  /** When the content was last refreshed, if it has been. */
  since;
  warning = h('p.notice.bad', { role: 'alert' });

  /** onStale is called whenever the content is found to be out of date. */
  constructor(content, onStale = () => {}) {
    this.onStale = onStale;
    this.content = h('div.stack', {}, content);
    this.element = h('div.stack', {}, this.warning, this.content);
  }

  /** Calls refresh after every pause until signal aborts. */
  follow(pause, signal, refresh) {
    let overdue;
    const expect = (millis) => {
      clearTimeout(overdue);
      overdue = setTimeout(() => signal.aborted || this.mark(document.hidden ? 'This page was out of view.' : holdUp()), millis);
    };
    expect(patience);
    poll(pause, signal, async () => {
      try {
        await refresh();
        if (signal.aborted) return;
        this.since = new Date();
        this.content.classList.remove('stale');
        this.warning.textContent = '';
        expect(pause + patience);
      } catch (error) {
        clearTimeout(overdue);
        if (!signal.aborted) this.mark(error.message);
      }
    });
  }

  mark(reason) {
    const text = this.since ? `Out of date since ${this.since.toLocaleTimeString()}. ${reason}` : reason;
    if (this.warning.textContent !== text) this.warning.textContent = text;
    this.content.classList.add('stale');
    this.onStale();
  }
}
