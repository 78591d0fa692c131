// The Cluster page.
import { operator } from './api.js';
import { Chart } from './chart.js';
import { badge, card, count, duration, empty, errorBox, fill, h, plural, poll, table } from './dom.js';
import { latency, throughput } from './traffic.js';

const mono = (text) => h('span.mono', { title: text }, text);
const stateTones = { 'caught up': 'good', down: 'bad', halted: 'bad', 'rolled back': 'bad' };
const indexTones = { READY: 'good', ERROR: 'bad' };

function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${count(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

function headline(status) {
  const { Mode, CommitRate } = status.Settings;
  const ceiling = Mode === 'classic' && CommitRate ? `${plural(CommitRate, 'commit')} a second for each group` : 'no commit ceiling';
  return [
    h('div.row', {}, h('h1', {}, 'Cluster'), status.Healthy ? badge('Healthy', 'good') : badge('Not healthy', status.SlotsUnavailable ? 'bad' : 'warn'), h('span.grow'),
      h('span.muted', {}, `Can lose ${plural(status.CanLose, 'more node')} · replication factor ${status.Factor} · ${Mode} mode · ${ceiling}`)),
    !status.Healthy && h('p.notice.warn', {}, status.Problems.join('\n')),
    status.Warnings?.length > 0 && h('p.notice.warn', {}, status.Warnings.join('\n')),
  ];
}

function nodes({ Nodes, Moves }) {
  const disk = (node) => (node.Disk ? `${bytes(node.Disk.UsedBytes)}, ${bytes(node.Disk.FreeBytes)} free` : 'in memory');
  return [
    table(['Address', 'ID', 'State', 'Zone', 'Version', 'Seats', 'Homes', 'Awake groups', 'Lag', 'Storage'], Nodes.map((node) => [
      mono(node.Addr), mono(node.ID), badge([node.State, node.Fate].filter(Boolean).join(', '), stateTones[node.State] ?? 'warn'),
      node.Zone ?? '–', node.Version || '–', node.Seats, node.Homes, node.Requests ? count(node.AwakeGroups) : '–',
      node.Lag.Groups ? `${duration(node.Lag.Seconds)} in ${plural(node.Lag.Groups, 'group')}` : 'none', node.Requests ? disk(node) : '–',
    ])),
    Moves.length > 0 && table(['Seats moving from', 'To', 'Copying', 'Taking over'],
      Moves.map((move) => [mono(move.From.ID || 'the other seats'), mono(move.To.ID), move.Copying, move.TakingOver])),
  ];
}

function hotGroups(top) {
  if (!top.length) return empty('No group has hit its ceiling or had a conflict in the last five minutes.');
  const spent = ({ Commits, Burst }) => h('span', {},
    h('meter', { max: Burst, low: Burst / 2, high: Burst * 0.9, optimum: 0, value: Burst - Commits, 'aria-hidden': 'true' }), ` ${Math.ceil(Burst - Commits)} of ${Burst}`);
  return table(['Group', 'Delayed', 'Refused', 'Conflicts', 'Burst spent'],
    top.map((group) => [mono(group.Key), count(group.Delayed), count(group.Refused), count(group.Conflicts), group.Allowance ? spent(group.Allowance) : 'no ceiling']));
}

function indexes(declared, suggested) {
  const row = (index, state) => [index.Kind,
    mono([...(index.Ancestor ? ['ancestor'] : []), ...index.Properties.map((p) => p.Name + (p.Descending ? ' desc' : ''))].join(', ')), state];
  const state = (index) => h('span', { title: index.Problem ?? '' }, badge(index.State.toLowerCase(), indexTones[index.State] ?? 'warn'));
  if (!declared.length && !suggested.length) return empty('No composite index is declared, and no query has wanted one.');
  return [
    table(['Kind', 'Columns', 'State'], [...declared.map((index) => row(index, state(index))), ...suggested.map((index) => row(index, badge('suggested', 'plain')))]),
    suggested.length > 0 && h('p.caption', {}, h('code', {}, 'kindred indexes suggest'), ' prints the suggestions as an index file.'),
  ];
}

export function showCluster(main, _parameters, signal) {
  const [head, nodeList, hotList, indexList] = Array.from({ length: 4 }, () => h('div.stack'));
  const [statusError, hotError, indexError] = Array.from({ length: 3 }, errorBox);
  const charts = { rates: new Chart('Requests a second', count, 10), latency: new Chart('Latency', duration, 0.002), lag: new Chart('Replica lag', duration, 0.1) };
  const ask = (name) => operator(name, undefined, signal);
  fill(main, head, statusError, h('div.columns', {}, Object.values(charts).map((chart) => chart.element)), card('Nodes', nodeList),
    card('Hottest groups', hotError, hotList), card('Composite indexes', indexError, indexList));

  let before;
  poll(1000, signal, () => statusError.attempt(async () => {
    const status = await ask('status');
    fill(head, headline(status));
    fill(nodeList, nodes(status));
    charts.lag.add(status.Nodes.filter((node) => node.Fate !== 'replaced').map((node) => [node.Addr, node.Lag.Seconds]));
    if (before) {
      charts.rates.add(throughput(before, status));
      charts.latency.add(latency(before, status));
    }
    before = status;
  }));
  poll(2000, signal, () => hotError.attempt(async () => fill(hotList, hotGroups(await ask('top')))));
  poll(3000, signal, () => indexError.attempt(async () => fill(indexList, indexes(await ask('indexes') ?? [], await ask('indexes/suggestions') ?? []))));
}
