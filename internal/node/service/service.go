// Package service is what Datastore's RPCs mean. It checks a request, decides
// which node and which consistency it needs, and hands it to txn or query.
// Each RPC is written here once, whichever transport brought it.
package service

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/budget"
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/internal/node/service/cover"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Config is what a Service stands on.
type Config struct {
	Cluster  *placement.Cluster
	Endpoint *peer.Endpoint
	Sched    sched.Scheduler
	Clock    *hlc.Clock
	Replica  *replica.Replica
	Indexes  *indexer.Keeper
	// AnyReplica sends each global query to random live replicas, not to this node's.
	AnyReplica bool
	// BatchRows, if set, lowers the number of results at which a query's batch ends.
	BatchRows int
	// FeedLimits may be left zero. Tests shrink them.
	FeedLimits FeedLimits
}

// GoogleBatchRows is the BatchRows at which a program that reads only one batch fails, as it would on Google.
const GoogleBatchRows = 300

// Service implements Datastore's API on one node.
type Service struct {
	pb.UnimplementedDatastoreServer
	Config
	queries *budget.Budget
	// writes counts the calls that may be writing.
	writes  atomic.Int64
	backups openBackups

	// These are set by Open.
	member *placement.Member
	txn    *txn.Coordinator
	host   *raftgroup.Host
	covers *cover.Cache
}

// queryLimit bounds the queries that read this node's rows at once, each with its own
// budget of memory. A query takes its share only when it has done waiting for replication.
var queryLimit = budget.Limit{Size: 16, Queue: 512, Patience: 10 * time.Second}

// New returns a service that refuses requests until the node has a cluster.
func New(config Config) *Service {
	return &Service{Config: config, queries: budget.New(config.Sched, "queries at once", queryLimit)}
}

// Open gives the service what is built from the first catalog. It must be called before the cluster has a catalog.
func (s *Service) Open(member *placement.Member, c *txn.Coordinator, host *raftgroup.Host) {
	s.member, s.txn, s.host = member, c, host
	s.covers = cover.NewCache(s.Endpoint.ID(), func() []peer.NodeID { return member.Catalog().NodeIDs() }, s.Endpoint.Up)
	s.serveOwnerCalls()
	lastWriteCall.Serve(s.Endpoint, s.serveLastWrite)
	lookupCall.Serve(s.Endpoint, s.serveLookup)
	usageCall.Serve(s.Endpoint, s.serveUsage)
	backingUpCall.Serve(s.Endpoint, s.serveBackingUp)
	catchUpCall.Serve(s.Endpoint, s.serveCatchUp)
	datedCall.Serve(s.Endpoint, s.serveDated)
	scanCall.Serve(s.Endpoint, s.serveScan)
	queryPartCall.Serve(s.Endpoint, s.serveQueryPart)
	feedPartCall.Serve(s.Endpoint, s.serveFeedPart)
	awaitChangeCall.Serve(s.Endpoint, s.serveAwaitChange)
}

// ErrNoCluster is the answer of a node that has yet to found or join a cluster.
var ErrNoCluster = dberr.New(dberr.Unavailable, "this node has not found or joined a cluster yet; its log says what it is waiting for")

// ErrStoodDown matches every answer of WhyStoodDown.
var ErrStoodDown = dberr.Sentinel(dberr.Unavailable, "service.stood_down", "this node has stood down")

// WhyStoodDown returns the answer of a node that has stood down, to whatever needs its peers.
func WhyStoodDown(e *peer.Endpoint) error {
	return dberr.Sentinel(ErrStoodDown.Kind, ErrStoodDown.Code, "this node "+e.Vitals(e.ID()).Disk.Complaint()+"; try another node")
}

// accept checks what every request must get right, and waits for the node to open.
func (s *Service) accept(ctx context.Context, project, database string, id *pb.PartitionId) (entity.Partition, error) {
	partition, err := entity.NewPartition(project, database, id)
	if err != nil {
		return partition, err
	}
	return partition, s.opened(ctx)
}

// acceptRead is accept for a read. Like any that is cut off, a node that has stood down serves
// eventual ones. Whether a read with no time and no transaction is one is known only later.
func (s *Service) acceptRead(ctx context.Context, project, database string, id *pb.PartitionId, options *pb.ReadOptions) (entity.Partition, error) {
	partition, err := s.accept(ctx, project, database, id)
	if errors.Is(err, ErrStoodDown) && options.GetReadTime() == nil && options.GetTransaction() == nil && options.GetNewTransaction() == nil {
		err = nil
	}
	return partition, err
}

func (s *Service) stoodDown() bool { return s.Endpoint.StoodDown(s.Endpoint.ID()) }

// opened returns nil if the cluster and this node take data calls.
func (s *Service) opened(ctx context.Context) error {
	if err := s.awaitCluster(ctx); err != nil {
		return err
	}
	if err := s.checkRestore(ctx); err != nil || !s.stoodDown() {
		return err
	}
	return WhyStoodDown(s.Endpoint)
}

// awaitCluster gives a node that has only just started a moment to find its cluster, and refuses for one that has halted.
func (s *Service) awaitCluster(ctx context.Context) error {
	if s.Cluster.Catalog() != nil {
		return s.Cluster.Halted()
	}
	ctx, cancel := s.Sched.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if s.Cluster.Await(ctx, 1) != nil {
		return ErrNoCluster
	}
	return nil
}
