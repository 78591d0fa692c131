// Running GQL, and showing its results a page at a time.
import { rpc, runQuery } from './api.js';
import { badge, button, count, duration, empty, errorBox, fill, h, latestOnly, plural, table, update } from './dom.js';
import { isReserved, keyLiteral, keyText } from './keys.js';
import { restoreTimestamps } from './projection.js';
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
  previous = button('Previous', () => this.turn(this.previous, -1));
  next = button('Next', () => this.turn(this.next, 1));
  pager = h('div.row', { hidden: '' }, this.label, this.previous, this.next);
  element = h('section.card', { 'aria-label': 'Results' }, this.error, this.body, this.pager);
  newSignal = latestOnly();

  /** owner has open(key), turn(page) and addressOfKind(kind). */
  constructor(owner) { this.owner = owner; }

  clear(text) {
    this.newSignal();
    this.asked = this.query = undefined;
    this.eventual = this.body.ariaBusy = false;
    this.pager.hidden = true;
    fill(this.error);
    update(this.body, empty(text));
  }

  /** Shows a page of a query's results. The same query keeps its cursors, and its rows until the new ones come. */
  async show(partitionId, queryString, page) {
    const request = { partitionId, gqlQuery: { queryString, allowLiterals: true } };
    if (JSON.stringify(request) !== this.asked) this.clear('Running…');
    const signal = this.newSignal();
    [this.asked, this.partition, this.body.ariaBusy] = [JSON.stringify(request), partitionId, true];
    await this.error.attempt(async () => {
      try {
        await (aggregation.test(queryString) ? this.showTotals(request, signal) : this.showPage(request, page, signal));
      } catch (error) {
        signal.throwIfAborted();
        fill(this.body);
        this.pager.hidden = true;
        throw error;
      }
    });
    if (!signal.aborted) this.body.ariaBusy = false;
  }

  async showTotals(request, signal) {
    const { batch, explainMetrics } = await rpc(this.partition, 'runAggregationQuery', { ...request, ...analyzed }, signal);
    const totals = Object.entries(batch.aggregationResults[0].aggregateProperties);
    this.eventual = !('readTime' in batch);
    fill(this.body, plan(explainMetrics, !this.eventual), table(totals.map(([name]) => name), [totals.map(([, value]) => this.cell(value))]));
  }

  turn(control, by) {
    if (control.ariaDisabled !== 'true') this.owner.turn(this.page + by);
  }

  async showPage(request, page, signal) {
    if (!this.query) {
      // Asking only for a plan reads nothing, and returns the query in the form that can be paged.
      this.query = (await rpc(this.partition, 'runQuery', { ...request, explainOptions: {} }, signal)).query;
      this.cursors = new Map();
    }
    // A page that was reached by its address has no cursor, and is found by an offset.
    const before = page * pageSize;
    const left = Math.max((this.query.limit ?? Infinity) - before, 0);
    const start = this.cursors.has(page) ? { startCursor: this.cursors.get(page), offset: 0 } : { offset: (this.query.offset ?? 0) + before };
    const { results, explainMetrics, cursor, more, strong } = await runQuery(this.partition, { ...this.query, ...start, limit: Math.min(pageSize, left) }, analyzed, signal);
    const rows = results.map((result) => result.entity);
    await restoreTimestamps(this.partition, rows, signal);
    signal.throwIfAborted();
    const hasNext = more && left > pageSize;
    if (hasNext) this.cursors.set(page + 1, cursor);
    [this.page, this.eventual] = [page, !strong];
    this.previous.ariaDisabled = page === 0;
    this.next.ariaDisabled = !hasNext;
    this.pager.hidden = page === 0 && rows.length === 0;
    const range = rows.length ? `Results ${count(before + 1)} to ${count(before + rows.length)}` : '';
    fill(this.label, page === 0 && !hasNext ? plural(rows.length, 'result') : range);
    const nothing = page ? 'There are no more results.' : 'Nothing matches. A filter or an order finds only the entities that have that property indexed.';
    update(this.body, plan(explainMetrics, strong), rows.length ? this.entities(rows) : empty(nothing));
  }

  cell(value) { return value && h('span.mono', {}, summary(value, this.partition)); }

  /** A row is told from others by its key, so a button that update keeps still opens the right entity. */
  keyCell(key) {
    const text = keyText(key, this.partition);
    const { kind, name } = key.path.at(-1);
    if (kind === '__kind__') return h('a.link.mono.whole', { href: this.owner.addressOfKind(name) }, text);
    return isReserved(kind) ? h('span.mono.whole', {}, text) : button(text, () => this.owner.open(key), '.link.mono.whole');
  }

  entities(entities) {
    const properties = entities.map((entity) => new Map(Object.entries(entity.properties ?? {})));
    const names = [...new Set(properties.flatMap((own) => [...own.keys()]))].sort();
    const rows = entities.map(({ key }, i) => [this.keyCell(key), ...names.map((name) => this.cell(properties[i].get(name)))]);
    return table(['Key', ...names], rows, entities.map(({ key }) => keyLiteral(key)));
  }
}
