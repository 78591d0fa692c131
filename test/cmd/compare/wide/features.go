package wide

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
)

// A feature is one row of the table.
type feature struct {
	name string
	// items is how many entities, rows or keys one call handles.
	items int
	needs *dataset
	// callers is the number that call at once, if more than one.
	callers int
	call    func(context.Context, client) error
	// event, in place of call, happens once and has no transport. It calls start after any preparation.
	event func(ctx context.Context, s *session, start func() error) error
}

// anywhere is the first of count numbers in a row, chosen at random.
func (d *dataset) anywhere(count int) int { return rand.IntN(d.count - count + 1) }

func inserting(name string, s shape, count int) feature {
	var made atomic.Int64
	return feature{name: name, items: count, call: func(ctx context.Context, c client) error {
		// No dataset has numbers this high.
		return c.put(ctx, s.numbers(1<<40+int(made.Add(int64(count))), count))
	}}
}

// over applies act to new versions of some of the dataset's entities.
func (d *dataset) over(name string, count int, act func(client, context.Context, []*pb.Entity) error) feature {
	return feature{name: name, items: count, needs: d, call: func(ctx context.Context, c client) error {
		return act(c, ctx, d.shape.numbers(d.anywhere(count), count))
	}}
}

// lookup takes scattered entities.
func (d *dataset) lookup(name string, count int, options *pb.ReadOptions) feature {
	first := d.shape(0).GetKey().GetPath()
	parent, kind := &pb.Key{Path: first[:len(first)-1]}, first[len(first)-1].GetKind()
	return feature{name: name, items: count, needs: d, call: func(ctx context.Context, c client) error {
		keys, stride := make([]*pb.Key, count), d.count/count
		for i := range keys {
			keys[i] = child(parent, kind, i*stride+rand.IntN(stride))
		}
		return c.get(ctx, options, keys)
	}}
}

func (d *dataset) query(name, gql string, results int) feature {
	return feature{name: name, items: results, needs: d, call: func(ctx context.Context, c client) error { return c.query(ctx, gql, results) }}
}

func (d *dataset) aggregate(name, gql string, want int) feature {
	return feature{name: name, items: d.count, needs: d, call: func(ctx context.Context, c client) error { return c.aggregate(ctx, gql, want) }}
}

// reading counts the rows that a query must pass over, and not those that it returns.
func (f feature) reading(rows int) feature {
	f.items = rows
	return f
}

func (f feature) atOnce(callers int) feature {
	f.callers = callers
	return f
}

// increment adds one to a property that no query reads.
func (c client) increment(ctx context.Context, entities []*pb.Entity) error {
	mutations := upserts(entities)
	for _, m := range mutations {
		m.PropertyMask = &pb.PropertyMask{}
		m.PropertyTransforms = []*pb.PropertyTransform{{Property: "visits", TransformType: &pb.PropertyTransform_Increment{Increment: integer(1)}}}
	}
	return c.commit(ctx, nil, mutations)
}

func insertAndDelete(name string, s shape, count int) feature {
	var made atomic.Int64
	return feature{name: name, items: count, call: func(ctx context.Context, c client) error {
		entities := s.numbers(int(made.Add(int64(count))), count)
		if err := c.put(ctx, entities); err != nil {
			return err
		}
		deletes := make([]*pb.Mutation, count)
		for i, e := range entities {
			deletes[i] = &pb.Mutation{Operation: &pb.Mutation_Delete{Delete: e.GetKey()}}
		}
		return c.commit(ctx, nil, deletes)
	}}
}

// features lists the rows that share a cluster with the default cache. A dataset
// is inserted into only after its last query.
func features(size int) []feature {
	items := &dataset{"small roots", plainRoots("Item"), size / 10, 500}
	big := &dataset{"one big group", plainChildren(bigParent, "Member"), size, 1000}
	large := &dataset{"1 MB entities", blobs("Large", 1_000_000), 10, 1}
	wide := &dataset{"entities of 200 properties", broad, 200, 20}
	lists := &dataset{"arrays of 1,000", listed, 20, 5}
	deep := &dataset{"keys 100 deep", plainChildren(deepParent, "Deep"), 500, 100}
	eventual := &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadConsistency_{ReadConsistency: pb.ReadOptions_EVENTUAL}}
	const inBig = "FROM Member WHERE __key__ HAS ANCESTOR KEY(Club, 1)"
	return []feature{
		items.lookup("get one", 1, nil),
		items.lookup("get 1,000 roots", 1000, nil),
		items.lookup("get 1,000 roots, eventual", 1000, eventual),
		items.query("GQL: top ten", "SELECT * FROM Item ORDER BY n DESC LIMIT 10", 10),
		items.query("GQL: two equalities", "SELECT * FROM Item WHERE tag = 3 AND shade = 2 LIMIT 10", 10),
		items.query("GQL: IN", "SELECT * FROM Item WHERE tag IN ARRAY(1, 3, 5, 7) LIMIT 100", 100),
		items.query("GQL: distinct", "SELECT DISTINCT tag FROM Item", tags),
		items.query("GQL: sort with no index", "SELECT * FROM Item ORDER BY shade, n DESC LIMIT 10", 10).reading(items.count),
		items.query("GQL: offset to the end", fmt.Sprintf("SELECT * FROM Item LIMIT 1 OFFSET %d", items.count-1), 1).reading(items.count),
		items.query("scan roots", "SELECT * FROM Item", items.count),
		items.query("scan roots by a property", "SELECT * FROM Item ORDER BY n DESC", items.count),
		items.query("scan keys", "SELECT __key__ FROM Item", items.count),
		items.query("scan a projection", "SELECT n FROM Item", items.count),
		items.aggregate("count roots", "SELECT COUNT(*) AS x FROM Item", items.count),
		items.aggregate("sum roots", "SELECT SUM(n) AS x FROM Item", items.count*(items.count-1)/2),
		items.over("update one", 1, client.put),
		items.over("update 500 roots", 500, client.put),
		items.over("increment 100 roots", 100, client.increment),
		items.over("transaction on one root", 1, client.rewrite),
		items.over("transaction on 25 roots", 25, client.rewrite),
		insertAndDelete("insert and delete 500 roots", plainRoots("Brief"), 500),
		{name: "allocate 500 IDs", items: 500, call: func(ctx context.Context, c client) error { return c.allocate(ctx, 500) }},
		inserting("insert into one hot group, 32 at a time", plainChildren(root("Hot", 0), "Comment"), 1).atOnce(32),
		(&dataset{"one counter", plainRoots("Counter"), 1, 1}).over("increment one hot entity, 32 at a time", 1, client.increment).atOnce(32),
		large.lookup("1 MB: get", 1, nil),
		large.query("1 MB: scan", "SELECT * FROM Large", large.count),
		large.over("1 MB: update", 1, client.put),
		wide.lookup("200 properties: get 100", 100, nil),
		wide.query("200 properties: sort with no index", "SELECT * FROM Broad WHERE p000 > '' AND p001 > '' LIMIT 1 OFFSET 199", 1).reading(wide.count),
		wide.over("200 properties: update ten", 10, client.put),
		inserting("200 properties: insert ten", broad, 10),
		lists.query("array of 1,000: sort by it", "SELECT * FROM Listed ORDER BY list", lists.count),
		lists.query("array of 1,000: project it", "SELECT list FROM Listed", 1000*lists.count),
		lists.query("array of 1,000: project it, no index", "SELECT list, n FROM Listed ORDER BY list LIMIT 1000", 1000),
		inserting("array of 1,000: insert", listed, 1),
		deep.lookup("deep keys: get 100", 100, nil),
		deep.query("deep keys: ancestor query", "SELECT * FROM Deep WHERE __key__ HAS ANCESTOR KEY(Level, 1) LIMIT 100", 100),
		inserting("deep keys: insert 100", deep.shape, 100),
		big.lookup("big group: get 1,000", 1000, nil),
		big.query("big group: first ten", "SELECT * "+inBig+" LIMIT 10", 10),
		big.query("big group: ten with a tag", "SELECT * "+inBig+" AND tag = 3 LIMIT 10", 10),
		big.query("big group: top ten, no index", "SELECT * "+inBig+" ORDER BY n DESC LIMIT 10", 10),
		big.query("big group: scan", "SELECT * "+inBig, big.count),
		big.aggregate("big group: count", "SELECT COUNT(*) AS x "+inBig, big.count),
		big.aggregate("big group: sum", "SELECT SUM(n) AS x "+inBig, big.count*(big.count-1)/2),
		big.over("big group: update one", 1, client.put),
		big.over("big group: transaction on 500", 500, client.rewrite),
		{name: "big group: build an index", items: big.count, needs: big, event: buildIndex},
		{name: "big group: export", items: big.count, needs: big, event: export},
		catchUp("catch up on roots", &dataset{shape: plainRoots("Missed"), count: size / 20, batch: 500}),
		catchUp("catch up on one group", &dataset{shape: plainChildren(root("Away", 0), "Missed"), count: size / 10, batch: 100}),
	}
}

// coldSize is the size of an entity in the data that outgrows the cache.
const coldSize = 4 << 10

// coldFeatures lists the rows for a cluster whose cache holds a tenth of their data.
func coldFeatures(size int) (_ []feature, cacheMiB int) {
	cold := &dataset{"ten times the cache", blobs("Cold", coldSize), size / 5, 250}
	return []feature{
		cold.lookup("ten times the cache: get one", 1, nil),
		cold.lookup("ten times the cache: get 500", 500, nil),
		cold.query("ten times the cache: scan", "SELECT * FROM Cold", cold.count),
		cold.over("ten times the cache: update 100", 100, client.put),
	}, max(1, cold.count*coldSize/10>>20)
}
