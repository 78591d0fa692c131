package backup

import (
	"bufio"
	"errors"
	"io"
	"iter"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// Starts reports whether a stream starts as a backup of any format does. It consumes nothing.
func Starts(in *bufio.Reader) bool {
	first, _ := in.Peek(len(magicOfAny)) // The next read will meet the error again.
	return string(first) == magicOfAny
}

var errEnough = errors.New("backup: the reader has had enough")

// Entities yields the entities whose keys are wanted, and ends with an error unless the backup is whole. Errors call it name.
func Entities(name string, in io.Reader, wanted func(entity.Key) bool) iter.Seq2[*pb.Entity, error] {
	return func(yield func(*pb.Entity, error) bool) {
		r, err := newReader(name, in)
		if err != nil {
			yield(nil, err)
			return
		}
		err = r.pages(func(t frameType, rows []opsapi.Row) error {
			for _, row := range rows {
				if t != entitiesFrame || !wanted(row.Key) {
					continue
				}
				e, err := entity.DecodeProperties(row.Properties)
				if err != nil {
					return r.damaged("%s: %v", row.Key, err)
				}
				e.Key = row.Key.Proto()
				if !yield(e, nil) {
					return errEnough
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}
