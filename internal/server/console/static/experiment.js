// What the lab has written, and what is known of each write. It lasts until the tab closes.
import { mutate, unknownOutcome } from './api.js';

export const labProject = 'kindred-lab';
export const shown = 8;
const remembered = 100;
const storageName = 'kindred-lab';

/** Neither query needs a composite index, which would end up among the user's suggestions: rank and ID both put the newest first. */
export const labQuery = (ancestor) => `SELECT * FROM Greeting ${ancestor ? "WHERE __key__ HAS ANCESTOR KEY(Book, 'lab')" : 'ORDER BY rank'} LIMIT ${shown}`;

export const greetingOf = ({ key, properties }) => ({ rank: Number(properties.rank.integerValue), text: properties.text.stringValue, grouped: key.path.length > 1 });

export class Experiment {
  /** changed is called when more is known of a write. */
  constructor(changed) {
    this.changed = changed;
    this.state = JSON.parse(sessionStorage.getItem(storageName));
    if (!this.state) this.restart();
    // The answers to these went to a page that has since been reloaded.
    for (const greeting of this.greetings('pending')) greeting.fate = 'unknown';
  }

  /** Starts again, in an empty namespace. */
  restart() {
    this.state = { namespace: `visit-${Date.now()}`, count: 0, greetings: [], latest: [] };
    this.save();
  }

  save() { sessionStorage.setItem(storageName, JSON.stringify(this.state)); }

  /** A greeting is pending, committed, refused or unknown, or seen if it was unknown until a query found it. */
  greetings(...fates) { return this.state.greetings.filter(({ fate }) => fates.includes(fate)); }

  /** The greetings of the last call of write. */
  get latest() { return this.state.greetings.filter(({ rank }) => this.state.latest.includes(rank)); }

  /** Writes some greetings at once. */
  write(text, grouped, times) {
    const { state } = this;
    const greetings = Array.from({ length: times }, () => {
      const number = ++state.count;
      return { rank: Number.MAX_SAFE_INTEGER - Date.now() * 1000 - number, text: `${text} ${number}`, grouped, fate: 'pending' };
    });
    state.greetings = [...state.greetings, ...greetings].slice(-remembered);
    state.latest = greetings.map(({ rank }) => rank);
    this.note();
    for (const greeting of greetings) this.commit(greeting);
  }

  async commit(greeting) {
    const rank = String(greeting.rank);
    const path = greeting.grouped ? [{ kind: 'Book', name: 'lab' }, { kind: 'Greeting', id: rank }] : [{ kind: 'Greeting' }];
    const began = performance.now();
    try {
      await mutate({ projectId: labProject }, { upsert: {
        key: { partitionId: { namespaceId: this.state.namespace }, path },
        properties: { text: { stringValue: greeting.text }, rank: { integerValue: rank } },
      } });
      greeting.fate = 'committed';
    } catch (error) {
      Object.assign(greeting, { fate: unknownOutcome(error) ? 'unknown' : 'refused', reason: error.message });
    }
    greeting.seconds = (performance.now() - began) / 1000;
    this.note();
  }

  /** Takes note of the greetings that a query found. */
  saw(found) {
    for (const greeting of this.greetings('unknown', 'refused').filter(({ rank }) => found.some((other) => other.rank === rank))) {
      greeting.fate = 'seen';
      this.note();
    }
  }

  note() {
    this.save();
    this.changed();
  }
}
