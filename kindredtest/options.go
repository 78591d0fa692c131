package kindredtest

import (
	"time"

	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/model/indexconfig"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/placement"
)

// Option changes what New starts.
type Option func(*setup)

type setup struct {
	devcluster.Config
	project string
	// indexes are the sources of the indexes to declare.
	indexes []func() ([]index.Definition, error)
}

func defaults() setup {
	s := setup{Config: devcluster.Config{Fresh: true, KeepConcurrency: true}, project: "test"}
	s.Server.Node.BatchRows = service.GoogleBatchRows
	return s
}

// Project names the clients' project. The default is "test".
func Project(id string) Option { return func(s *setup) { s.project = id } }

// Nodes sets the number of nodes: one, or three and more. The default is three.
func Nodes(n int) Option { return func(s *setup) { s.Nodes = n } }

// Dir keeps the data in a directory, where a later cluster of as many nodes finds it.
func Dir(path string) Option { return func(s *setup) { s.Dir = path } }

// Seed imports a managed export or a JSON Lines file into the clients' project. A reset does not bring it back.
func Seed(path string) Option { return func(s *setup) { s.Seed = path } }

// FirestoreMode gives the rules of Firestore in Datastore mode in place of the classic ones.
// Its transactions are pessimistic, unless Optimistic is given or Dir holds an optimistic cluster in this mode.
func FirestoreMode() Option {
	return func(s *setup) {
		settings := &s.Server.Node.Settings
		settings.Mode = placement.Firestore
		if s.KeepConcurrency {
			settings.Concurrency = placement.Pessimistic
		}
	}
}

// Optimistic makes transactions take no locks as they read: of two that conflict, the later to commit is aborted.
func Optimistic() Option { return concurrency(placement.Optimistic) }

// Pessimistic makes transactions lock what they read, so that writers wait. It needs FirestoreMode.
func Pessimistic() Option { return concurrency(placement.Pessimistic) }

func concurrency(chosen placement.Concurrency) Option {
	return func(s *setup) { s.Server.Node.Settings.Concurrency, s.KeepConcurrency = chosen, false }
}

// Lag lets replicas lag as a real cluster's do, with this much delay each way
// between nodes. What a global query sees then depends on timing.
func Lag(linkDelay time.Duration) Option {
	return func(s *setup) { s.Fresh, s.LinkDelay, s.Server.Node.ScatterRoots = false, linkDelay, true }
}

// IndexFile declares the composite indexes of an index.yaml or datastore-indexes.xml. They are built before New returns.
func IndexFile(path string) Option {
	return func(s *setup) {
		s.indexes = append(s.indexes, func() ([]index.Definition, error) { return indexconfig.Load(path) })
	}
}

// Indexes is IndexFile for the text of such a file.
func Indexes(text string) Option {
	return func(s *setup) {
		s.indexes = append(s.indexes, func() ([]index.Definition, error) { return indexconfig.Parse("Indexes", []byte(text)) })
	}
}

// RequireIndexes refuses the queries that Google refuses for want of a composite index.
func RequireIndexes() Option { return func(s *setup) { s.Server.Node.Settings.RequireIndexes = true } }
