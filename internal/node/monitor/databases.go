package monitor

import (
	"cmp"
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
)

// maxDatabases bounds what one node lists.
const maxDatabases = 1000

var databasesCall = peer.Method[struct{}, []opsapi.Database]{Name: "monitor.databases", Lane: peer.Calls}

func (m *Monitor) serveDatabases(context.Context, peer.NodeID, struct{}) (found []opsapi.Database, _ error) {
	prefix := kv.Entities.Key("")
	it := m.engine.Iter(prefix, kv.PrefixEnd(prefix))
	for ok := it.First(); ok && len(found) < maxDatabases; {
		p := entity.Key(it.Key()[1:]).Partition()
		if p.Project != "" { // That one is the cluster's own.
			found = append(found, opsapi.Database{Project: p.Project, Database: p.Database})
		}
		ok = it.SeekGE(kv.PrefixEnd(entity.AppendText(kv.Entities.Key(entity.ProjectPrefix(p.Project)), p.Database)))
	}
	return found, it.Close()
}

// Databases lists those that have an entity on some live node, in order.
func (m *Monitor) Databases(ctx context.Context) ([]opsapi.Database, error) {
	catalog, err := m.catalog()
	if err != nil {
		return nil, err
	}
	all := []opsapi.Database{}
	for _, found := range ask(ctx, m, databasesCall, catalog.NodeIDs(), struct{}{}) {
		all = append(all, found...)
	}
	slices.SortFunc(all, func(a, b opsapi.Database) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Database, b.Database))
	})
	return slices.Compact(all), nil
}
