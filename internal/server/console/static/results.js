// Running GQL, and showing its results a page at a time.
import { rpc, runQuery } from './api.js';
import { badge, button, count, duration, empty, errorBox, fill, h, latestOnly, plural, table } from './dom.js';
import { keyText } from './keys.js';
import { summary } from './values.js';

const pageSize = 25;
const aggregation = /^\s*(AGGREGATE\b|SELECT\s+(COUNT|COUNT_UP_TO|SUM|AVG)\s*\()/i;
const analyzed = { explainOptions: { analyze: true } };

function plan({ planSummary, executionStats }, strong) {
  const indexes = (planSummary?.indexesUsed ?? []).map((index) => index.properties).join(' and ') || 'no index';
  const scanned = executionStats.debugStats;
  return h('div.row', { role: 'group', 'aria-label': 'Plan' },
    strong ? badge('Strong', 'good') : badge('Eventual', 'warn'),
    h('span.caption', {}, 'Followed ', h('code', {}, indexes),
      `. Index rows read: ${count(Number(scanned.index_entries_scanned))}. Entities read: ${count(Number(scanned.documents_scanned))}. `,
      `Time: ${duration(parseFloat(executionStats.executionDuration))}.`));
}

export class Results {
  error = errorBox();
  body = h('div.stack');
  label = h('span.caption.grow', { role: 'status' });
  previous = button('Previous', () => this.turn(this.page - 1));
  next = button('Next', () => this.turn(this.page + 1));
  pager = h('div.row', { hidden: '' }, this.label, this.previous, this.next);
  element = h('section.card', { 'aria-label': 'Results' }, this.error, this.body, this.pager);
  newSignal = latestOnly();

  /** open is called with the key of an entity that is chosen. */
  constructor(open) { this.open = open; }

  clear(text) {
    this.query = undefined;
    this.pager.hidden = true;
    fill(this.error);
    fill(this.body, text && empty(text));
    return this.newSignal();
  }

  run(partitionId, queryString) {
    const signal = this.clear('Running…');
    const request = { partitionId, gqlQuery: { queryString, allowLiterals: true } };
    this.partition = partitionId;
    return this.error.attempt(async () => {
      try {
        if (aggregation.test(queryString)) return await this.showTotals(request, signal);
        // Asking only for a plan reads nothing, and returns the query in the form that can be paged.
        this.query = (await rpc(partitionId, 'runQuery', { ...request, explainOptions: {} }, signal)).query;
        this.cursors = [this.query.startCursor];
        await this.showPage(0, signal);
      } catch (error) {
        if (!signal.aborted) fill(this.body);
        throw error;
      }
    });
  }

  async showTotals(request, signal) {
    const { batch, explainMetrics } = await rpc(this.partition, 'runAggregationQuery', { ...request, ...analyzed }, signal);
    const totals = Object.entries(batch.aggregationResults[0].aggregateProperties);
    fill(this.body, plan(explainMetrics, 'readTime' in batch), table(totals.map(([name]) => name), [totals.map(([, value]) => this.cell(value))]));
  }

  turn(page) {
    if (this.query && page >= 0 && page < this.cursors.length) this.error.attempt(() => this.showPage(page, this.newSignal()));
  }

  async showPage(page, signal) {
    const before = page * pageSize;
    const left = (this.query.limit ?? Infinity) - before;
    const query = { ...this.query, startCursor: this.cursors[page], limit: Math.min(pageSize, left), offset: page === 0 ? this.query.offset : 0 };
    const { results, explainMetrics, cursor, more, strong } = await runQuery(this.partition, query, analyzed, signal);
    const hasNext = more && left > pageSize;
    this.page = page;
    this.cursors = [...this.cursors.slice(0, page + 1), ...(hasNext ? [cursor] : [])];
    this.previous.ariaDisabled = page === 0;
    this.next.ariaDisabled = !hasNext;
    this.pager.hidden = page === 0 && results.length === 0;
    fill(this.label, page === 0 && !hasNext ? plural(results.length, 'result') : `Results ${count(before + 1)} to ${count(before + results.length)}`);
    fill(this.body, plan(explainMetrics, strong), results.length ? this.entities(results.map((result) => result.entity))
      : empty('Nothing matches. A filter or an order finds only the entities that have that property indexed.'));
  }

  cell(value) { return value && h('span.mono', {}, summary(value, this.partition)); }

  entities(entities) {
    const properties = entities.map((entity) => new Map(Object.entries(entity.properties ?? {})));
    const names = [...new Set(properties.flatMap((own) => [...own.keys()]))].sort();
    return table(['Key', ...names], entities.map(({ key }, i) => [
      button(keyText(key, this.partition), () => this.open(key), '.link.mono'),
      ...names.map((name) => this.cell(properties[i].get(name))),
    ]));
  }
}
