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

// Work is what some batches of a query took.
type Work struct {
	Results, IndexEntries, Entities int64
	Elapsed                         time.Duration
}

// Plus adds a run that took the given time.
func (w Work) Plus(s Stats, elapsed time.Duration) Work {
	return Work{w.Results + s.Results, w.IndexEntries + s.IndexEntries, w.Entities + s.Entities, w.Elapsed + elapsed}
}

// bill is what Google would charge for. Kindred charges nothing, but programs read these.
type bill struct{ documents, indexEntries, smallOps int64 }

func (q *Query) bill(w Work) (b bill) {
	switch {
	case q.counting:
	case q.resultType == pb.EntityResult_FULL || len(q.distinct) > 0:
		b.documents = w.Results
	default:
		b.smallOps = w.Results
	}
	if q.counting || q.nearest != nil || len(q.inequalities) > 1 {
		b.indexEntries = w.IndexEntries
	}
	return b
}

func (b bill) reads() int64 {
	const entriesToARead = 1000
	return max(b.documents+(b.indexEntries+entriesToARead-1)/entriesToARead, 1)
}

// Analysis is as for a Query.
func (a *Aggregation) Analysis(last Stats, all Work) *pb.ExplainMetrics {
	return a.q.Analysis(last, all)
}

// Analysis returns the plan of the last batch, and the counts of them all.
func (q *Query) Analysis(last Stats, all Work) *pb.ExplainMetrics {
	decimal := func(n int64) *structpb.Value { return structpb.NewStringValue(strconv.FormatInt(n, 10)) }
	b := q.bill(all)
	billing := &structpb.Struct{Fields: map[string]*structpb.Value{
		"documents_billable": decimal(b.documents), "index_entries_billable": decimal(b.indexEntries), "min_query_cost": decimal(0), "small_ops": decimal(b.smallOps),
	}}
	return &pb.ExplainMetrics{
		PlanSummary: last.summary(),
		ExecutionStats: &pb.ExecutionStats{
			ResultsReturned:   all.Results,
			ExecutionDuration: durationpb.New(all.Elapsed),
			ReadOperations:    b.reads(),
			DebugStats: &structpb.Struct{Fields: map[string]*structpb.Value{
				"documents_scanned": decimal(all.Entities), "index_entries_scanned": decimal(all.IndexEntries), "billing_details": structpb.NewStructValue(billing),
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
