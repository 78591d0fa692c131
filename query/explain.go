package query

import (
	"slices"
	"strconv"
	"strings"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kindred-db/kindred/internal/base/calltrace"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/index"
)

// Stats says what one run did.
type Stats struct {
	// Results were returned, and IndexEntries and Entities were read to find them.
	Results, IndexEntries, Entities int64
	// Indexes were followed. One with no properties lists a kind, or with no kind is the entities themselves.
	Indexes []index.Definition
}

func (s *Stats) use(p *plan) {
	for _, span := range p.spans {
		s.useIndex(span.index)
	}
}

func (s *Stats) useIndex(d index.Definition) {
	if !slices.ContainsFunc(s.Indexes, d.Equal) {
		s.Indexes = append(s.Indexes, d)
	}
}

// Explain returns the plan that a run on src would start from, without reading anything.
func (q *Query) Explain(src Source) *pb.ExplainMetrics { return q.explain(src, false) }

// Explain returns the plan that a run on src would start from, without reading anything.
func (a *Aggregation) Explain(src Source) *pb.ExplainMetrics { return a.q.explain(src, a.plain()) }

func (q *Query) explain(src Source, anyOrder bool) *pb.ExplainMetrics {
	var s Stats
	switch {
	case q.Metadata():
		s.useIndex(index.Definition{Kind: q.kind})
	case q.nearest != nil:
		for _, p := range q.nearest.plans(src) {
			s.use(p)
		}
	default:
		for _, p := range q.plans(src, anyOrder) {
			s.use(p)
		}
	}
	return &pb.ExplainMetrics{PlanSummary: s.summary()}
}

// Explain returns the plan and the counts of a run that took the given time.
func (s Stats) Explain(elapsed time.Duration) *pb.ExplainMetrics {
	decimal := func(n int64) *structpb.Value { return structpb.NewStringValue(strconv.FormatInt(n, 10)) }
	// Kindred bills nothing. Programs read these fields, so they hold what was read.
	billing := &structpb.Struct{Fields: map[string]*structpb.Value{
		"documents_billable": decimal(s.Entities), "index_entries_billable": decimal(s.IndexEntries), "min_query_cost": decimal(0), "small_ops": decimal(0),
	}}
	return &pb.ExplainMetrics{
		PlanSummary: s.summary(),
		ExecutionStats: &pb.ExecutionStats{
			ResultsReturned:   s.Results,
			ExecutionDuration: durationpb.New(elapsed),
			ReadOperations:    max(s.Entities, 1),
			DebugStats: &structpb.Struct{Fields: map[string]*structpb.Value{
				"documents_scanned": decimal(s.Entities), "index_entries_scanned": decimal(s.IndexEntries), "billing_details": structpb.NewStructValue(billing),
			}},
		},
	}
}

// Plan describes the run for a log.
func (s Stats) Plan() calltrace.Plan {
	plan := calltrace.Plan{IndexEntries: s.IndexEntries, Entities: s.Entities, Results: s.Results}
	for _, d := range s.Indexes {
		plan.Indexes = append(plan.Indexes, d.Summary())
	}
	return plan
}

func (s Stats) summary() *pb.PlanSummary {
	summary := new(pb.PlanSummary)
	for _, d := range s.Indexes {
		scope := "Collection group"
		if d.Ancestor {
			scope = "Includes ancestors"
		}
		var columns []string
		for _, c := range d.Columns() {
			name, direction := c.Name, " ASC"
			if c.IsKey() {
				name = "__name__"
			}
			if c.Descending {
				direction = " DESC"
			}
			columns = append(columns, name+direction)
		}
		if d.HasVector() {
			columns = append(columns, d.Vector.Name+" VECTOR<"+strconv.Itoa(d.Vector.Dimension)+">")
		}
		summary.IndexesUsed = append(summary.IndexesUsed, &structpb.Struct{Fields: map[string]*structpb.Value{
			"query_scope": structpb.NewStringValue(scope),
			"properties":  structpb.NewStringValue("(" + strings.Join(columns, ", ") + ")"),
		}})
	}
	return summary
}

func (s Stats) append(b []byte) []byte {
	b = wire.AppendUint(b, s.IndexEntries)
	b = wire.AppendUint(b, s.Entities)
	b = wire.AppendUint(b, len(s.Indexes))
	for _, d := range s.Indexes {
		b = wire.AppendUint(b, d.ID)
		b = wire.AppendBytes(b, d.Kind)
		b = wire.AppendBool(b, d.Ancestor)
		b = wire.AppendUint(b, len(d.Properties))
		for _, p := range d.Properties {
			b = wire.AppendBytes(b, p.Name)
			b = wire.AppendBool(b, p.Descending)
		}
		b = wire.AppendBytes(b, d.Vector.Name)
		b = wire.AppendUint(b, d.Vector.Dimension)
	}
	return b
}

// merge adds the work that append wrote.
func (s *Stats) merge(r *wire.Reader) {
	s.IndexEntries += r.Int()
	s.Entities += r.Int()
	for range r.Count() {
		d := index.Definition{
			ID:       r.Uint(),
			Kind:     r.Text(),
			Ancestor: r.Bool(),
		}
		for range r.Count() {
			d.Properties = append(d.Properties, index.Property{
				Name:       r.Text(),
				Descending: r.Bool(),
			})
		}
		d.Vector.Name = r.Text()
		d.Vector.Dimension = int(r.Uint())
		s.useIndex(d)
	}
}
