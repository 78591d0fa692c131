package service

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

// ErrReadOnly is a read-only cluster's answer to a write.
var ErrReadOnly = &dberr.Error{Kind: dberr.Precondition, Reason: "READ_ONLY",
	Message: "the cluster is read-only, so nothing was written; `kindred config --read-only=false` lets it take writes again"}

// beginWrite admits a call that writes, which must then call endWrite. It counts the call before it
// looks, so a node that has a read-only catalog and then finds no call counted will run no more.
func (s *Service) beginWrite() error {
	s.writes.Add(1)
	if s.member.Catalog().ReadOnly {
		s.endWrite()
		return ErrReadOnly
	}
	return nil
}

func (s *Service) endWrite() { s.writes.Add(-1) }

var lastWriteCall = peer.Method[uint64, struct{}]{Name: "service.last-write", Lane: peer.Calls}

func (s *Service) serveLastWrite(ctx context.Context, _ peer.NodeID, version uint64) (struct{}, error) {
	err := s.member.Await(ctx, version)
	for err == nil && s.writes.Load() > 0 && s.member.Catalog().ReadOnly {
		err = sched.Sleep(ctx, s.Sched, time.Millisecond)
	}
	if err == nil && !s.member.Catalog().ReadOnly {
		err = dberr.New(dberr.Aborted, "writes have been allowed again meanwhile")
	}
	return struct{}{}, err
}

// AwaitLastWrite returns once every member has a read-only catalog, and has
// answered the writes that it admitted before. A snapshot taken after that has every write that is ever acknowledged.
func (s *Service) AwaitLastWrite(ctx context.Context, c *placement.Catalog) error {
	return sched.Parallel(s.Sched, len(c.Nodes), func(i int) error {
		if _, err := lastWriteCall.Call(ctx, s.Endpoint, c.Nodes[i].ID, c.Version); err != nil {
			return dberr.New(dberr.Unavailable, "the cluster was made read-only, but the node at %s has not confirmed it, and may still take a write for a moment; "+
				"start or remove that node, and run this again: %v", c.Nodes[i].PeerAddr, err)
		}
		return nil
	})
}
