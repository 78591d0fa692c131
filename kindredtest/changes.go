package kindredtest

import (
	"context"
	"errors"
	"slices"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/feed"
)

// Commit is what one commit changed. Commits that share a microsecond come as one.
type Commit struct {
	Time time.Time
	// Position is good for the since of the cluster's change feed over HTTP.
	Position string
	// Changes are in order of key.
	Changes []Change
}

// Change is one entity, before and after a commit. Old is nil for a creation, and New for a deletion.
type Change struct {
	Key      *datastore.Key
	Old, New *pb.Entity
}

// Feed is a project's change feed. It runs nothing between calls, and needs no closing.
type Feed struct {
	cluster *Cluster
	request feed.Request
}

// Changes returns a feed that starts now, of the project's default database and of some kinds or, given none, of all.
func (c *Cluster) Changes(kinds ...string) *Feed {
	f := &Feed{c, feed.Request{Filter: feed.Filter{Project: c.Project, Databases: []string{""}, Kinds: kinds}}}
	f.Commits()
	return f
}

// Commits returns, in order, those that are new since the last call. Every commit that has been
// acknowledged is among them, so a test need not wait. A reset since the last call ends the test.
//
// Like a strong global query, it has the cluster shut out any node that is stopped or cut off.
func (f *Feed) Commits() (commits []Commit) {
	f.cluster.do(func(ctx context.Context) (err error) {
		for node := 0; ; node = (node + 1) % f.cluster.Nodes() {
			commits, err = f.read(ctx, node)
			if !dberr.Is(err, dberr.Unavailable) || sched.Sleep(ctx, sched.Real{}, time.Millisecond) != nil {
				return err
			}
		}
	})
	return commits
}

func (f *Feed) read(ctx context.Context, i int) (commits []Commit, _ error) {
	node := f.cluster.cluster.Node(i)
	if node == nil {
		return nil, dberr.New(dberr.Unavailable, "node %d is stopped", i)
	}
	_, now, err := node.Service.OpenFeed(ctx, feed.Request{Filter: f.request.Filter})
	if err != nil {
		return nil, err
	}
	if f.request.Since == "" {
		f.request.Since = now.String()
		return nil, nil
	}
	changes, reached, err := node.Service.OpenFeed(ctx, f.request)
	var whole []Change
	for err == nil && reached.Compare(now.Point) < 0 {
		var lines []feed.Line
		lines, err = changes.Next(ctx)
		for _, line := range lines {
			for _, c := range line.Changes {
				before, after, failure := c.Results()
				whole, err = append(whole, Change{clientKey(c.Key.Proto()), before.GetEntity(), after.GetEntity()}), errors.Join(err, failure)
			}
			reached = line.Position
			if len(whole) > 0 && !line.More() {
				commits, whole = append(commits, Commit{line.At.Time(), line.String(), slices.Clip(whole)}), nil
			}
		}
		if !reached.Whole() {
			now.Point = feed.EndOf(max(now.At, reached.At)) // A later commit has begun, and must come whole.
		}
	}
	if err == nil {
		f.request.Since = reached.String()
	}
	return commits, err
}

func clientKey(k *pb.Key) (key *datastore.Key) {
	for _, e := range k.GetPath() {
		key = &datastore.Key{Kind: e.GetKind(), ID: e.GetId(), Name: e.GetName(), Parent: key, Namespace: k.GetPartitionId().GetNamespaceId()}
	}
	return key
}
