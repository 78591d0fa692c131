// The Cluster page.
import { operator } from './api.js';
import { Chart } from './chart.js';
import { badge, card, count, duration, empty, fill, h, plural, table, update } from './dom.js';
import { Live } from './live.js';
import { latency, throughput } from './traffic.js';

const mono = (text) => h('span.mono', {}, text);
const whole = (text) => h('span.mono.whole', {}, text);
const hotSeconds = 300;
const stateTones = { 'caught up': 'good', down: 'bad', halted: 'bad', 'rolled back': 'bad' };
const indexTones = { READY: 'good', ERROR: 'bad' };

function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${count(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

const health = (status) => (status.Healthy ? badge('Healthy', 'good') : badge('Not healthy', status.SlotsUnavailable ? 'bad' : 'warn'));

function summary(status) {
  const { Mode, Concurrency, CommitRate } = status.Settings;
  const ceiling = Mode === 'classic' && CommitRate ? `${plural(CommitRate, 'commit')} a second for each group` : 'no commit ceiling';
  return [
    h('p.muted', {}, `Can lose ${plural(status.CanLose, 'more node')} · replication factor ${status.Factor} · ${Mode} mode · ${Concurrency} concurrency · ${ceiling}`),
    h('p.notice.warn', {}, !status.Healthy && status.Problems.join('\n')),
    h('p.notice.warn', {}, status.Warnings?.join('\n') || false),
  ];
}

function nodes({ Nodes, Moves }) {
  const disk = (node) => (node.Disk ? `${bytes(node.Disk.UsedBytes)}, ${bytes(node.Disk.FreeBytes)} free` : 'in memory');
  return [
    table(['Address', 'ID', 'State', 'Zone', 'Version', 'Seats', 'Homes', 'Awake groups', 'Lag', 'Storage'], Nodes.map((node) => [
      mono(node.Addr), mono(node.ID), badge([node.State, node.Fate].filter(Boolean).join(', '), stateTones[node.State] ?? 'warn'),
      node.Zone ?? '–', node.Version || '–', node.Seats, node.Homes, node.Requests ? count(node.AwakeGroups) : '–',
      node.Lag.Groups ? `${duration(node.Lag.Seconds)} in ${plural(node.Lag.Groups, 'group')}` : 'none', node.Requests ? disk(node) : '–',
    ]), Nodes.map((node) => node.ID)),
    Moves.length > 0 && table(['Seats moving from', 'To', 'Copying', 'Taking over'],
      Moves.map((move) => [mono(move.From.ID || 'the other seats'), mono(move.To.ID), move.Copying, move.TakingOver])),
  ];
}

/** Each node counts for itself, and in memory. Says whose counts are missing, if any are. */
function blindSpot(status) {
  if (!status) return 'It is not known which nodes were heard from.';
  const silent = status.Nodes.filter((node) => !node.Requests && node.Fate !== 'replaced').map((node) => node.Addr);
  return silent.length > 0 && `What ${silent.join(' and ')} saw is unknown, for want of an answer.`;
}

function hotGroups(top, status) {
  if (!top.length && blindSpot(status)) return empty('The nodes that answered report no hot group.');
  if (!top.length) {
    const seconds = Math.min(hotSeconds, ...status.Nodes.map((node) => node.UptimeSeconds ?? Infinity));
    return empty(`No group has hit its ceiling or had a conflict in the last ${duration(seconds)}.`);
  }
  const spent = ({ Commits, Burst }) => h('span', {},
    h('meter', { max: Burst, low: Burst / 2, high: Burst * 0.9, optimum: 0, value: Burst - Commits, 'aria-hidden': 'true' }), ` ${Math.ceil(Burst - Commits)} of ${Burst}`);
  return table(['Group', 'Delayed', 'Refused', 'Conflicts', 'Burst spent'],
    top.map((group) => [whole(group.Key), count(group.Delayed), count(group.Refused), count(group.Conflicts), group.Allowance ? spent(group.Allowance) : 'no ceiling']),
    top.map((group) => group.Key));
}

function lockWaits({ Waiting, Longest, Unheard }) {
  const owner = ({ Transaction, Node }) => h('span', {}, Transaction ? ['transaction ', mono(Transaction)] : 'plain write', ' at ', mono(Node.Addr));
  const caveat = h('p.notice.warn', {}, Unheard && `The waits at ${Unheard.map((node) => node.Addr).join(' and ')} are unknown, for want of an answer.`);
  if (!Waiting) return [caveat, empty(Unheard ? 'The nodes that answered report no wait.' : 'No call is waiting for a lock.')];
  return [
    caveat,
    table(['Group', 'Waiter', 'To', 'Waited', 'Holder', 'Held'], Longest.map((wait) => [
      whole(wait.Group), owner(wait.Waiter), wait.Writes ? 'write' : 'read', duration(wait.WaitedSeconds),
      wait.Holder ? owner(wait.Holder) : 'those ahead in line', wait.Holder ? duration(wait.HeldSeconds) : '–',
    ])),
    Waiting > Longest.length && h('p.caption', {}, `These are the longest of ${plural(Waiting, 'wait')}.`),
  ];
}

function indexes(declared, suggested) {
  const row = (index, state) => [index.Kind,
    whole([...(index.Ancestor ? ['ancestor'] : []), ...index.Properties.map((p) => p.Name + (p.Descending ? ' desc' : '')),
      ...(index.Vector ? [`${index.Vector.Name} vector[${index.Vector.Dimension}]`] : [])].join(', ')), state];
  const state = (index) => h('span', {}, badge(index.State.toLowerCase(), indexTones[index.State] ?? 'warn'), index.Problem && whole(index.Problem));
  if (!declared.length && !suggested.length) return empty('No composite index is declared, and none is suggested.');
  return [
    table(['Kind', 'Columns', 'State'], [...declared.map((index) => row(index, state(index))), ...suggested.map((index) => row(index, badge('suggested', 'plain')))]),
    suggested.length > 0 && h('p.caption', {}, h('code', {}, 'kindred indexes suggest'), ' prints the suggestions as an index file.'),
  ];
}

function ttlPolicies(policies) {
  if (!policies.length) return empty('No kind has a TTL policy.');
  return table(['Kind', 'Property', 'Offset', 'State'], policies.map(({ Kind, Property, OffsetSeconds, State }) => [
    whole(Kind), whole(Property), OffsetSeconds ? `${count(OffsetSeconds)} s` : 'none', badge(State.toLowerCase(), indexTones[State] ?? 'warn'),
  ]), policies.map((policy) => policy.Kind));
}

export function showCluster(main, _parameters, signal) {
  const [verdict, head, nodeList, hotList, waitList, indexList, policyList] = Array.from({ length: 7 }, () => h('div.stack'));
  const charts = { rates: new Chart('Requests a second', count, 10), latency: new Chart('Latency', duration, 0.002), lag: new Chart('Replica lag', duration, 0.1) };
  // Each is undefined until it is known, and status is again once it is stale.
  let status;
  let top;
  let declared;
  let suggested;

  function showCounted() {
    const caveat = () => h('p.notice.warn', {}, blindSpot(status));
    if (top) update(hotList, caveat(), hotGroups(top, status));
    if (declared) update(indexList, caveat(), indexes(declared, suggested));
  }

  const overview = new Live([head, h('div.columns', {}, Object.values(charts).map((chart) => chart.element)), card('Nodes', nodeList)], () => {
    status = undefined;
    update(verdict, badge('Unknown', 'plain'));
    for (const chart of Object.values(charts)) chart.interrupt();
    showCounted();
  });
  const [hot, waiting, indexed, expiring] = [hotList, waitList, indexList, policyList].map((list) => new Live(list));
  // Only pessimistic concurrency has locks.
  const waitCard = Object.assign(card('Waits for locks', waiting.element), { hidden: true });
  fill(main, h('div.row', {}, h('h1', {}, 'Cluster'), verdict), overview.element, card('Hottest groups', hot.element), waitCard,
    card('Composite indexes', indexed.element), card('TTL policies', expiring.element));

  overview.follow(1000, signal, async () => {
    const now = await operator('status', undefined, signal);
    update(verdict, health(now));
    update(head, summary(now));
    update(nodeList, nodes(now));
    waitCard.hidden = now.Settings.Concurrency !== 'pessimistic';
    charts.lag.add(now.Nodes.filter((node) => node.Fate !== 'replaced').map((node) => [node.Addr, node.Lag.Seconds]));
    if (status) {
      charts.rates.add(throughput(status, now));
      charts.latency.add(latency(status, now));
    }
    status = now;
    showCounted();
  });
  hot.follow(1000, signal, async () => {
    top = await operator('top', undefined, signal);
    showCounted();
  });
  waiting.follow(1000, signal, async () => {
    if (!waitCard.hidden) update(waitList, lockWaits(await operator('waits', undefined, signal)));
  });
  expiring.follow(2000, signal, async () => update(policyList, ttlPolicies(await operator('ttl', undefined, signal))));
  indexed.follow(2000, signal, async () => {
    [declared, suggested] = await Promise.all(['indexes', 'indexes/suggestions'].map(async (name) => await operator(name, undefined, signal) ?? []));
    showCounted();
  });
}
