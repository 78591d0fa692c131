package service

import (
	"cmp"
	"context"
	"errors"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/txn"
)

// reading is a request's read options, checked.
type reading struct {
	how   txn.Consistency
	rules placement.Rules
	// in is the transaction, if any; begun says that this request began it.
	in    *txn.Transaction
	begun bool
	// locking is set in a transaction that takes locks.
	locking *txn.LockingRead
}

func (s *Service) startReading(ctx context.Context, project string, options *pb.ReadOptions) (r reading, err error) {
	switch choice := options.GetConsistencyType().(type) {
	case *pb.ReadOptions_ReadConsistency_:
		if _, known := pb.ReadOptions_ReadConsistency_name[int32(choice.ReadConsistency)]; !known {
			return r, dberr.Invalidf("read_consistency %d is neither STRONG nor EVENTUAL", choice.ReadConsistency)
		}
		r.how.Eventual = choice.ReadConsistency == pb.ReadOptions_EVENTUAL
	case *pb.ReadOptions_ReadTime:
		r.how.At, err = s.readTime(ctx, choice.ReadTime)
	case *pb.ReadOptions_Transaction:
		var h txn.Handle
		if h, err = txn.ParseHandle(choice.Transaction, project); err == nil {
			r.in, err = s.txn.Transactions.Resume(h)
		}
	case *pb.ReadOptions_NewTransaction:
		r.in, err = s.begin(ctx, project, choice.NewTransaction)
		r.begun = err == nil
	}
	r.rules = s.member.Catalog().Settings.Rules()
	if r.in != nil {
		r.rules = r.in.Rules()
	}
	if err == nil && r.in != nil && r.in.TakesLocks() {
		if r.locking, err = s.txn.Transactions.BeginLockingRead(ctx, r.in); err != nil {
			_, err = s.finishReading(r, err)
		}
	}
	return r, err
}

func (s *Service) readTime(ctx context.Context, t *timestamppb.Timestamp) (hlc.Timestamp, error) {
	if err := t.CheckValid(); err != nil {
		return 0, dberr.Invalidf("read_time is not a valid time: %v", err)
	}
	at := hlc.Timestamp(entity.Micros(t))
	return at, s.txn.Reader.CheckReadTime(ctx, at)
}

// reach fixes how the groups are to be read, and counts them in the transaction. It is not for a locking or a checked read.
func (s *Service) reach(ctx context.Context, r *reading, groups []entity.Key) (err error) {
	switch {
	case r.in != nil:
		r.how, err = s.txn.Transactions.ReadIn(ctx, r.in, groups)
	case r.latest() && s.stoodDown():
		err = WhyStoodDown(s.Endpoint)
	}
	return err
}

// checked reports whether a read of some groups is to be a checked one.
func (s *Service) checked(r *reading) bool { return r.latest() && r.rules.Snapshots && !s.stoodDown() }

// reachAll is reach for a query with no ancestor.
func (s *Service) reachAll(ctx context.Context, r *reading) (err error) {
	switch {
	case r.in != nil && !r.rules.PerEntity:
		err = placement.ClassicRefusal("Only ancestor queries are allowed inside transactions.")
	case r.in != nil:
		r.how, err = s.txn.Transactions.ReadIn(ctx, r.in, nil)
	case r.latest() && r.rules.Snapshots && s.stoodDown():
		err = WhyStoodDown(s.Endpoint)
	case r.latest() && r.rules.Snapshots:
		r.how, err = s.txn.GlobalReader.Snapshot(ctx)
	case r.latest():
		r.how.Eventual = true
	}
	return err
}

// latest reports whether the read is to be strong, and names no time.
func (r *reading) latest() bool { return r.in == nil && !r.how.Eventual && r.how.At == 0 }

// finishReading returns the client's error or, if the request began a transaction, the handle for the response.
func (s *Service) finishReading(r reading, failure error) ([]byte, error) {
	if r.locking != nil {
		failure = cmp.Or(failure, r.locking.End())
	}
	if errors.Is(failure, raftgroup.ErrUnreachable) && s.stoodDown() {
		failure = WhyStoodDown(s.Endpoint)
	}
	switch {
	case r.in == nil:
		return nil, failure
	case r.begun && failure == nil:
		return r.in.Encode(), nil
	case r.begun:
		s.txn.Transactions.Discard(r.in)
	}
	return nil, r.in.ReadFailure(failure)
}

// readTimeOf is the time that a response reports.
func (s *Service) readTimeOf(how txn.Consistency) hlc.Timestamp {
	if how.At != 0 {
		return how.At
	}
	return s.Clock.Now()
}
