// Rates and latencies, from the counters in two readings of the cluster's status.

const classes = { Lookups: ['Lookup'], Queries: ['RunQuery', 'RunAggregationQuery'], Commits: ['Commit'] };
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** Returns the requests a second of some methods, in each latency bucket. A node that has restarted in between is left out. */
function rates(before, after, methods) {
  const total = Array(after.LatencyBounds.length + 1).fill(0);
  for (const node of after.Nodes) {
    const earlier = before.Nodes.find(({ ID }) => ID === node.ID);
    const seconds = node.UptimeSeconds - earlier?.UptimeSeconds;
    for (const method of seconds > 0 ? methods.map((name) => `Datastore.${name}`) : []) {
      node.Requests[method]?.ByLatency.forEach((n, i) => { total[i] += Math.max(n - (earlier.Requests[method]?.ByLatency[i] ?? 0), 0) / seconds; });
    }
  }
  return total;
}

/** Interpolates within the bucket that the quantile falls in. */
function quantile(q, buckets, bounds) {
  let rank = q * sum(buckets);
  for (const [i, n] of buckets.entries()) {
    const lower = bounds[i - 1] ?? 0;
    if (n > 0 && rank <= n) return lower + ((bounds[i] ?? lower) - lower) * rank / n;
    rank -= n;
  }
  return undefined;
}

export const throughput = (before, after) => Object.entries(classes).map(([name, methods]) => [name, sum(rates(before, after, methods))]);

export function latency(before, after) {
  const buckets = rates(before, after, Object.values(classes).flat());
  return [['Median', quantile(0.5, buckets, after.LatencyBounds)], ['99th percentile', quantile(0.99, buckets, after.LatencyBounds)]];
}
