package backup

import (
	"context"
	"encoding/json"
	"io"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

// trailer says how much came before it.
type trailer struct {
	Entities     int64 `json:"Entities"`
	Reservations int64 `json:"Reservations"`
}

// Summary describes a whole backup.
type Summary struct {
	Cluster  string             `json:"Cluster"`
	At       time.Time          `json:"At"`
	Settings placement.Settings `json:"Settings"`
	Indexes  int                `json:"Indexes"`
	// Projects counts the entities of each.
	Projects bulk.Counts `json:"Projects"`
	trailer
}

func newSummary(of opsapi.Snapshot) Summary {
	return Summary{Cluster: of.Cluster.String(), At: of.Time(), Settings: of.Settings, Indexes: len(of.Indexes), Projects: bulk.Counts{}}
}

func (s *Summary) add(t frameType, rows []opsapi.Row) {
	if t == reservationsFrame {
		s.Reservations += int64(len(rows))
		return
	}
	s.Entities += int64(len(rows))
	for _, row := range rows {
		s.Projects[row.Key.Partition().Project]++
	}
}

// Progress counts entities. Any goroutine may read it.
type Progress struct{ Done, Expected atomic.Int64 }

// Write takes a snapshot of the cluster, as it was at readTime unless that is zero, and streams it to out.
func Write(ctx context.Context, from bulk.Cluster, readTime time.Time, out io.Writer, progress *Progress) (Summary, error) {
	snapshot, err := from.Snapshot(ctx, opsapi.Selection{ReadTime: readTime})
	if err != nil {
		return Summary{}, err
	}
	progress.Expected.Store(snapshot.Entities)
	snapshot.Nodes = nil
	summary, w := newSummary(snapshot), &frameWriter{out: out}
	if _, err := io.WriteString(out, magic); err != nil {
		return summary, err
	}
	if err := writeJSON(w, headerFrame, snapshot); err != nil {
		return summary, err
	}
	var payload []byte
	for _, t := range []frameType{entitiesFrame, reservationsFrame} {
		if err := bulk.Pages(ctx, from, opsapi.Scan{At: snapshot.At, Reservations: t == reservationsFrame}, func(rows []opsapi.Row) error {
			summary.add(t, rows)
			progress.Done.Store(summary.Entities)
			payload = (&opsapi.Page{Rows: rows}).AppendWire(payload[:0])
			return w.write(t, payload)
		}); err != nil {
			return summary, err
		}
	}
	return summary, writeJSON(w, trailerFrame, summary.trailer)
}

func writeJSON[T any](w *frameWriter, t frameType, value T) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.write(t, payload)
}
