// The consistency lab: each replica's own answers, side by side, while links and nodes fail.
import { operator } from './api.js';
import { button, card, duration, errorBox, fill, form, h, plural, update } from './dom.js';
import { Experiment } from './experiment.js';
import { Live } from './live.js';
import { Replica } from './replica.js';

/** The commits that a flood sends beyond the burst: enough that some wait and some are refused. */
const excess = 6;
const mostCommits = 50;

function introduction({ Mode, CommitRate }) {
  if (Mode !== 'classic') {
    return 'In Firestore mode every query is strong. Global or under an ancestor, it misses nothing, or else refuses. Groups have no commit ceiling.';
  }
  return 'A global query reads one replica as it is: it needs no majority, and may miss a write. An ancestor query reads one entity group through a majority: ' +
    `it misses nothing, or else refuses. ${CommitRate ? `A group takes ${plural(CommitRate, 'commit')} a second, while roots have no shared limit.` : 'The commit ceiling is lifted.'}`;
}

/** Says what is known of some writes, and no more. */
function report(greetings) {
  const of = (fate) => greetings.filter((greeting) => greeting.fate === fate);
  if (of('pending').length) return 'Writing…';
  const took = duration(Math.max(...greetings.map(({ seconds = 0 }) => seconds)));
  if (greetings.length > 1) {
    const unknown = of('unknown').length ? ` The outcome of ${of('unknown').length} is unknown.` : '';
    return `Of ${greetings.length} commits to one group, ${of('committed').length + of('seen').length} were stored and ${of('refused').length} refused, in ${took}.${unknown}`;
  }
  const [{ text, fate, reason = '' }] = greetings;
  return {
    committed: `"${text}" was committed in ${took}.`,
    refused: `"${text}" was refused, and not stored: ${reason}`,
    unknown: `The outcome of "${text}" is unknown: it may have been stored, or may yet be. ${reason}`,
    seen: `"${text}" was not acknowledged, but a query has found it, so it was stored.`,
  }[fate];
}

class Lab {
  experiment = new Experiment(() => this.showOutcome());
  intro = h('p.muted.intro');
  text = h('input.words', { value: 'Hello', 'aria-label': 'Greeting', maxlength: 100 });
  outcome = h('span.caption.whole', { role: 'status' });
  error = errorBox();
  cards = h('div.columns.replicas');
  live = new Live(this.cards, () => this.replicas?.forEach((replica) => replica.showUnknown()));
  controls = form('.card', () => this.write(false, 1),
    h('div.row', {}, this.text, h('button.primary', {}, 'Write as a root'), button('Write under the book', () => this.write(true, 1), '.primary'),
      button('Flood the book', () => this.write(true, Math.min(this.state.settings.CommitBurst + excess, mostCommits))), button('Start again', () => this.restart())),
    this.outcome);

  show(main, signal) {
    this.replicas = undefined;
    this.controls.hidden = true;
    fill(this.cards);
    fill(main, h('h1', {}, 'Consistency lab'), this.intro, this.controls, this.error, this.live.element);
    this.live.follow(500, signal, async () => {
      try {
        this.update(await operator('test/lab', undefined, signal), signal);
      } catch (error) {
        if (error.status !== 'PERMISSION_DENIED') throw error;
        if (this.cards.isConnected) fill(main, card('The lab needs a development cluster',
          h('p', {}, 'It cuts links and stops nodes, which only ', h('code', {}, 'kindred dev'), ' allows.'), h('p.caption', {}, error.message)));
      }
    });
  }

  update(state, signal) {
    const names = ({ nodes }) => nodes.map(({ id }) => id).join();
    const fresh = !this.replicas || names(state) !== names(this.state);
    this.state = state;
    if (fresh) {
      this.asking?.abort();
      this.asking = new AbortController();
      const lab = { experiment: this.experiment, steer: (name, body) => this.steer(name, body), signal: AbortSignal.any([signal, this.asking.signal]) };
      this.replicas = state.nodes.map((node) => new Replica(node, lab));
      fill(this.cards, this.replicas.map((replica) => replica.element));
    }
    for (const replica of this.replicas) replica.update(state.nodes, fresh);
    this.controls.hidden = false;
    update(this.intro, introduction(state.settings));
    this.showOutcome();
  }

  showOutcome() {
    const { latest } = this.experiment;
    update(this.outcome, latest.length ? report(latest) : `Try it: delay ${this.state.nodes.at(-1).addr} by a second, and write a root.`);
  }

  write(grouped, times) { this.experiment.write(this.text.value, grouped, times); }

  restart() {
    this.experiment.restart();
    this.showOutcome();
  }

  async steer(name, body) {
    await this.error.attempt(() => operator(`test/${name}`, body));
    if (this.error.textContent) this.replicas?.[body.node].update(this.state.nodes, true);
  }
}

// There is one lab for the life of the tab, so that a write is followed to its end from any page.
let lab;

export function showLab(main, _parameters, signal) {
  lab ??= new Lab();
  lab.show(main, signal);
}
