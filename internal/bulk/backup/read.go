package backup

import (
	"encoding/json"
	"io"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// reader reads a backup from its header to its trailer.
type reader struct {
	frameReader
	header  opsapi.Snapshot
	summary Summary
}

func newReader(name string, in io.Reader) (*reader, error) {
	r := &reader{frameReader: frameReader{name: name, in: in}}
	if err := r.open(); err != nil {
		return nil, err
	}
	t, payload, err := r.next()
	if err != nil {
		return nil, err
	}
	if t != headerFrame || json.Unmarshal(payload, &r.header) != nil {
		return nil, r.damaged("the backup does not start with its header")
	}
	r.summary = newSummary(r.header)
	return r, nil
}

// pages visits each page. It returns nil only if the backup is whole.
func (r *reader) pages(visit func(frameType, []opsapi.Row) error) error {
	for {
		t, payload, err := r.next()
		if err != nil {
			return err
		}
		if t == trailerFrame {
			var listed trailer
			if json.Unmarshal(payload, &listed) != nil || listed != r.summary.trailer {
				return r.damaged("the backup lists %+v, but holds %+v", listed, r.summary.trailer)
			}
			return r.close()
		}
		var page opsapi.Page
		in := wire.NewReader(payload)
		page.ReadWire(in)
		if in.Done() != nil || t != entitiesFrame && t != reservationsFrame {
			return r.damaged("the frame is not a page of entities or keys")
		}
		for _, row := range page.Rows {
			if !row.Key.WellFormed() {
				return r.damaged("a key in the frame is malformed")
			}
		}
		r.summary.add(t, page.Rows)
		if err := visit(t, page.Rows); err != nil {
			return err
		}
	}
}

// Verify reads a whole backup, and decodes every entity. Errors call it name.
func Verify(name string, in io.Reader, progress *Progress) (Summary, error) {
	r, err := newReader(name, in)
	if err != nil {
		return Summary{}, err
	}
	progress.Expected.Store(r.header.Entities)
	err = r.pages(func(_ frameType, rows []opsapi.Row) error {
		for _, row := range rows {
			if _, err := entity.DecodeProperties(row.Properties); err != nil {
				return r.damaged("%s: %v", row.Key, err)
			}
		}
		progress.Done.Store(r.summary.Entities)
		return nil
	})
	return r.summary, err
}
