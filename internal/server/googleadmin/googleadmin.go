// Package googleadmin is what Google's DatastoreAdmin and Operations RPCs mean.
//
// Operations are listed in one register, so every node knows them all. An index's
// is worked out afresh from the nodes' builds, and so outlives any restart. An
// import or export runs on the node that was asked, which alone knows how far it is.
package googleadmin

import (
	"strconv"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/node/service"
)

// Server implements both services on one node.
type Server struct {
	adminpb.UnimplementedDatastoreAdminServer
	longrunningpb.UnimplementedOperationsServer

	node  *node.Node
	files Files
	jobs  jobs
}

// New returns the services of a node.
func New(n *node.Node, files Files) *Server {
	s := &Server{node: n, files: files, jobs: jobs{tasks: sched.NewTasks(sched.Real{}), byID: map[uint64]*job{}}}
	jobCall.Serve(n.Endpoint, s.jobs.serve)
	return s
}

// Stop interrupts the node's imports and exports, and waits for them to end.
func (s *Server) Stop() { s.jobs.tasks.Stop() }

// accept checks a request's project, and that the node can serve it.
func (s *Server) accept(project string) error {
	if _, err := entity.NewPartition(project, "", nil); err != nil {
		return err
	}
	if s.node.Cluster.Catalog() == nil {
		return service.ErrNoCluster
	}
	return nil
}

// listRequest is what the requests for a list have in common.
type listRequest interface {
	GetFilter() string
	GetPageSize() int32
	GetPageToken() string
}

// pageOf returns the part of a list, which is in order of ID, that a request asks for.
func pageOf[T any](req listRequest, all []T, id func(T) uint64) (page []T, nextToken string, err error) {
	if req.GetFilter() != "" {
		return nil, "", dberr.Invalidf("Kindred does not filter this list; leave the filter empty")
	}
	if req.GetPageSize() < 0 {
		return nil, "", dberr.Invalidf("page_size is negative")
	}
	if token := req.GetPageToken(); token != "" {
		last, err := strconv.ParseUint(token, 10, 64)
		if err != nil {
			return nil, "", dberr.Invalidf("the page token %.40q did not come from this list", token)
		}
		for len(all) > 0 && id(all[0]) <= last {
			all = all[1:]
		}
	}
	if size := int(req.GetPageSize()); size > 0 && size < len(all) {
		return all[:size], strconv.FormatUint(id(all[size-1]), 10), nil
	}
	return all, "", nil
}
