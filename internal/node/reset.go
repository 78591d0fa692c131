package node

import (
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// erasure returns what the catalog's latest reset, if any, asks of this node.
func erasure(catalog *placement.Catalog) *raftgroup.Erasure {
	if catalog.Reset == nil {
		return nil
	}
	return &raftgroup.Erasure{Epoch: catalog.Reset.Version, Span: SpanOf(catalog.Reset.Project)}
}

// SpanOf returns the groups of a project or, for "", of every project.
func SpanOf(project string) raftgroup.Span {
	if project == "" {
		return ""
	}
	return raftgroup.Span(entity.ProjectPrefix(project))
}
