package bulk

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync/atomic"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// Import writes entities over any that have the same keys.
type Import struct {
	// Project and Database are where keys move to. With neither, each stays where it says.
	Project, Database string
	// Namespace, if set, is where keys move to from their own. The entities should all come from one.
	Namespace *string
	// Written counts the entities that are committed. Any goroutine may read it.
	Written atomic.Int64
}

// Imported is what an import did.
type Imported struct {
	Kinds Counts `json:"Kinds"`
	// Skipped are of kinds such as __Stat_Total__, which only a database itself may write.
	Skipped Counts `json:"Skipped"`
}

// Seed imports the managed export or JSON Lines file at path into a project.
func Seed(ctx context.Context, to Cluster, path, project string) (Imported, error) {
	source, err := exportfile.Open(path)
	if err != nil {
		return Imported{}, err
	}
	defer func() { _ = source.Close() }() // It was only read.
	return (&Import{Project: project}).Run(ctx, to, source.Entities())
}

// Run reads the entities, which it changes, until they end or one fails.
func (m *Import) Run(ctx context.Context, to Cluster, entities iter.Seq2[*pb.Entity, error]) (Imported, error) {
	done := Imported{Counts{}, Counts{}}
	l := StartLoader(ctx, to, &m.Written)
	err := l.Finish(func() error {
		for e, err := range entities {
			if err == nil {
				err = m.move(e)
			}
			if err != nil {
				return err
			}
			kind := e.GetKey().GetPath()[len(e.GetKey().GetPath())-1].GetKind()
			if entity.ReservedInKey(kind) {
				done.Skipped[kind]++
				continue
			}
			if err := l.Add(e); err != nil {
				return err
			}
			done.Kinds[kind]++
		}
		return nil
	}())
	if written := m.Written.Load(); err != nil && written > 0 {
		err = fmt.Errorf("%w\nThe import is incomplete: at least %s written. Running it again writes over %s",
			err, plural.Count(written, "entity was", "entities were"), plural.Of(written, "it", "them"))
	}
	return done, err
}

func (m *Import) move(e *pb.Entity) error {
	own := e.GetKey().GetPartitionId()
	project, database := cmp.Or(m.Project, own.GetProjectId()), m.Database
	switch {
	case len(e.GetKey().GetPath()) == 0:
		return dberr.Invalidf("an entity has no key")
	case project == "":
		return dberr.Invalidf("the key %.300s names no project; give --project", entity.EncodeKey(e.GetKey()))
	case m.Project == "" && database == "":
		database = own.GetDatabaseId()
	}
	exportfile.Move(e, project, database)
	if m.Namespace != nil {
		exportfile.MoveToNamespace(e, *m.Namespace)
	}
	return nil
}
