package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// A revert finds its entities in the log of changes, so its cost follows what has changed and not what there is.
// Its pages are fixed by its two times, and each write requires the version of the later one. So a page may be
// sent again, to any node, and no write is lost that the plan did not show.

const (
	// revertPageTime is how long a page goes on before it leaves the rest to the next.
	revertPageTime = 2 * time.Second
	// revertBatch is the most entities in one commit.
	revertBatch = 500
)

// CheckRevert refuses a time that cannot be gone back to, and a name that no entity has had since.
func (s *Service) CheckRevert(ctx context.Context, r opsapi.Revert) error {
	if err := cmp.Or(r.CheckNames(), s.opened(ctx)); err != nil {
		return err
	}
	if err := s.checkPast(ctx, r.Project, r.To); err != nil {
		return err
	}
	r.From = max(s.Clock.Now(), r.To)
	for _, name := range namesOf(r.Filter) {
		r.Filter = name.filter
		if known, err := s.knows(ctx, r, name); err != nil {
			return explainRevert(r, err)
		} else if !known {
			return dberr.New(dberr.NotFound, "no entity has had the %s at any time since %s", name.words, r.To.RFC3339())
		}
	}
	return nil
}

// filterName is one of a filter's names, and how to ask the statistics about it.
type filterName struct {
	words  string
	filter feed.Filter
	by     grouping
	usage  string
}

func namesOf(f feed.Filter) (names []filterName) {
	if f.Project != "" {
		names = append(names, filterName{fmt.Sprintf("project %q", f.Project), feed.Filter{Project: f.Project}, inTotal, ""})
	}
	for _, name := range f.Databases {
		names = append(names, filterName{fmt.Sprintf("database %q", name), feed.Filter{Project: f.Project, Databases: []string{name}}, inTotal, ""})
	}
	for _, name := range f.Namespaces {
		names = append(names, filterName{fmt.Sprintf("namespace %q", name), feed.Filter{Project: f.Project, Namespaces: []string{name}}, byNamespace, name})
	}
	for _, name := range f.Kinds {
		names = append(names, filterName{fmt.Sprintf("kind %q", name), feed.Filter{Project: f.Project, Kinds: []string{name}}, byKind, name})
	}
	return names
}

// knows reports whether some entity has a name now, or had it when it changed.
func (s *Service) knows(ctx context.Context, r opsapi.Revert, name filterName) (bool, error) {
	usages, err := s.usage(ctx, r.Prefix(), name.by)
	if err != nil || usages[name.usage].Entities > 0 {
		return true, err
	}
	listed, err := s.gatherFeed(ctx, s.revertPart(r, stepList, feed.EndOf(r.To), feed.Page{Through: feed.EndOf(r.From)}, 1))
	return len(listed.Changes) > 0, err
}

func explainRevert(r opsapi.Revert, err error) error {
	if errors.Is(err, replica.ErrNoHistory) {
		return dberr.New(dberr.Precondition, "for some entity groups, no live replica has every change since %s", r.To.RFC3339())
	}
	return err
}

func (s *Service) revertPart(r opsapi.Revert, step feedStep, after feed.Point, wanted feed.Page, limit int) feedPart {
	catalog := s.member.Catalog()
	position := feed.Position{Point: after, Cluster: uint64(catalog.Cluster), Catalog: catalog.Version}
	return feedPart{step: step, filter: r.Filter, after: position, wanted: wanted, asOf: r.From, limit: limit}
}

// PlanRevert returns a page of what Revert would do.
func (s *Service) PlanRevert(ctx context.Context, r opsapi.Revert) (opsapi.RevertPage, error) {
	return s.revertPage(ctx, r, func(context.Context, []feed.Change, []opsapi.RevertStep) error { return nil })
}

// Revert puts a page of entities back.
func (s *Service) Revert(ctx context.Context, r opsapi.Revert) (opsapi.RevertPage, error) {
	return s.revertPage(ctx, r, s.putBack)
}

// revertPage gives act some differences of one database at a time, and their steps, which it may change.
func (s *Service) revertPage(ctx context.Context, r opsapi.Revert, act func(context.Context, []feed.Change, []opsapi.RevertStep) error) (page opsapi.RevertPage, err error) {
	at, err := s.revertStart(ctx, r)
	if err != nil {
		return page, err
	}
	began, end, limits := s.Sched.Now(), feed.EndOf(r.From), cmp.Or(s.FeedLimits, defaultFeedLimits)
	listed, err := s.gatherFeed(ctx, s.revertPart(r, stepList, at, feed.Page{Through: end}, max(limits.Listed/4, 1)))
	for more := err == nil; more; more = at != listed.Through && s.Sched.Now()-began < revertPageTime {
		fetched, err := s.gatherFeed(ctx, s.revertPart(r, stepDifferences, feed.EndOf(r.To), listed, limits.Fetched))
		if err != nil {
			return page, explainRevert(r, err)
		}
		for _, batch := range batchesOf(fetched.Changes) {
			steps := stepsOf(batch)
			if err := act(ctx, batch, steps); err != nil {
				return page, err
			}
			page.Steps = append(page.Steps, steps...)
		}
		at, listed.Changes = fetched.Through, listed.Changes[feed.CountThrough(listed.Changes, fetched.Through):]
	}
	if at != end {
		page.Next = at.Append(nil)
	}
	return page, explainRevert(r, err)
}

// revertStart checks a request, and returns the point that its page follows.
func (s *Service) revertStart(ctx context.Context, r opsapi.Revert) (at feed.Point, err error) {
	if err := cmp.Or(r.CheckNames(), s.opened(ctx)); err != nil {
		return at, err
	}
	at = feed.EndOf(r.To)
	if len(r.After) > 0 {
		in := wire.NewReader(r.After)
		at, err = feed.ReadPoint(in), in.Done()
	}
	if err != nil || r.To <= 0 || at.Compare(feed.EndOf(r.To)) < 0 || at.At > r.From {
		return at, dberr.Invalidf("a revert's To must not be after its From, and its After must be a page's Next")
	}
	if err := s.txn.Reader.CheckReadTime(ctx, r.From); err != nil && !errors.Is(err, replica.ErrNoHistory) {
		return at, err
	}
	return at, checkNotReplaced(s.member.Catalog(), r.Project, r.To)
}

func batchesOf(differences []feed.Change) (batches [][]feed.Change) {
	slices.SortFunc(differences, func(a, b feed.Change) int { return cmp.Compare(a.Key, b.Key) })
	for len(differences) > 0 {
		first := differences[0].Key.Partition()
		n := 1
		for ; n < min(len(differences), revertBatch); n++ {
			if p := differences[n].Key.Partition(); p.Project != first.Project || p.Database != first.Database {
				break
			}
		}
		batches, differences = append(batches, differences[:n]), differences[n:]
	}
	return batches
}

func stepsOf(differences []feed.Change) []opsapi.RevertStep {
	steps := make([]opsapi.RevertStep, len(differences))
	for i, d := range differences {
		steps[i] = opsapi.RevertStep{Key: d.Key, Action: opsapi.Change}
		switch {
		case d.New == nil:
			steps[i].Action = opsapi.Create
		case d.Old == nil:
			steps[i].Action = opsapi.Delete
		}
	}
	return steps
}

// undoOf returns the mutation that makes an entity Old again, if it is still New.
func undoOf(d feed.Change) (*pb.Mutation, error) {
	base := new(pb.Mutation_BaseVersion)
	if d.New != nil {
		base.BaseVersion = d.New.Version
	}
	if d.Old == nil {
		return &pb.Mutation{Operation: &pb.Mutation_Delete{Delete: d.Key.Proto()}, ConflictDetectionStrategy: base}, nil
	}
	e, err := entity.DecodeProperties(d.Old.Properties)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Key, err)
	}
	e.Key = d.Key.Proto()
	return &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: e}, ConflictDetectionStrategy: base}, nil
}

func (s *Service) putBack(ctx context.Context, differences []feed.Change, steps []opsapi.RevertStep) (err error) {
	if err := s.beginWrite(); err != nil {
		return err
	}
	defer s.endWrite()
	sent := make([]*pb.Mutation, len(differences))
	for i, d := range differences {
		if sent[i], err = undoOf(d); err != nil {
			return err
		}
	}
	database := differences[0].Key.Partition()
	database.Namespace = ""
	_, commits, err := s.checkLoad(database, sent)
	if err != nil {
		return err
	}
	var conflicts []entity.Key
	for _, commit := range commits {
		out, err := s.txn.Committer.CommitImport(ctx, commit)
		if err != nil {
			return err
		}
		for i, result := range out.Mutations {
			if result.Conflict {
				conflicts = append(conflicts, commit[i].Key)
			}
		}
	}
	for _, key := range conflicts {
		i := slices.IndexFunc(differences, func(d feed.Change) bool { return d.Key == key })
		// The rival may have been an earlier copy of this request.
		if back, err := s.isAlike(ctx, key, differences[i].Old); err != nil {
			return err
		} else if !back {
			steps[i].Action = opsapi.Spare
		}
	}
	return nil
}

func (s *Service) isAlike(ctx context.Context, key entity.Key, version *entity.Stored) (bool, error) {
	all, err := s.gather(ctx, txn.Consistency{}, lookup{keys: []entity.Key{key}})
	if err != nil || !all[0].exists() {
		return version == nil, err
	}
	return feed.Alike(&all[0].Stored, version), nil
}
