// A line chart of the last two minutes.
import { card, h, update } from './dom.js';

const windowMillis = 120_000;
const shortestMillis = 20_000;
const colours = 5;

/** Rounds up to 1, 2 or 5 times a power of ten. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((step) => step * power >= value);
}

export class Chart {
  samples = [];
  axis = h('div.axis', { 'aria-hidden': 'true' });
  svg = h('svg.chart', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' });
  legend = h('ul.row.legend');

  /** The axis reaches at least to least, so that noise stays small. */
  constructor(title, format, least) {
    Object.assign(this, { format, least });
    this.element = card(title, h('div.plot', {}, this.axis, this.svg), this.legend);
    this.add([]);
  }

  /** Leaves a gap in every series. */
  interrupt() { this.add([...this.samples.at(-1).values.keys()].map((name) => [name, undefined])); }

  /** Adds a [name, value] for each series. One that is undefined leaves a gap. */
  add(values) {
    const now = performance.now();
    const latest = new Map(values);
    this.samples = [...this.samples.filter(({ at }) => now - at < windowMillis), { at: now, values: latest }];
    const top = roundUp(Math.max(this.least, ...this.samples.flatMap((sample) => [...sample.values.values()].map((value) => value ?? 0))));
    const span = Math.max(now - this.samples[0].at, shortestMillis);
    const trace = (name) => this.samples.map((sample, i) => {
      const value = sample.values.get(name);
      const joined = this.samples[i - 1]?.values.get(name) !== undefined;
      return value === undefined ? '' : `${joined ? 'L' : 'M'}${100 - 100 * (now - sample.at) / span},${100 - 100 * value / top}h0`;
    }).join('');
    update(this.axis, [top, top / 2, 0].map((value) => h('span', {}, this.format(value))));
    update(this.svg, [0, 50, 100].map((y) => h('line', { x1: 0, x2: 100, y1: y, y2: y })),
      [...latest.keys()].map((name, i) => h(`path.series-${i % colours}`, { d: trace(name) })));
    update(this.legend, [...latest].map(([name, value], i) =>
      h(`li.series-${i % colours}`, {}, h('span.muted', {}, name), ' ', value === undefined ? '–' : this.format(value))));
  }
}
