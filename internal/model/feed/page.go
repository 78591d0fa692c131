package feed

import (
	"bytes"
	"errors"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// Change is what a commit did to one entity. Old is nil for a creation, and New for a deletion.
// One that has only been listed has neither.
type Change struct {
	Point
	Old, New *entity.Stored
}

// Alike reports whether two versions of an entity are both absent, or have the same properties.
func Alike(a, b *entity.Stored) bool {
	if a == nil || b == nil {
		return a == b
	}
	return bytes.Equal(a.Properties, b.Properties)
}

// Size is about the bytes that the change takes in memory.
func (c Change) Size() int {
	const overhead = 48
	size := overhead + len(c.Key)
	for _, version := range [...]*entity.Stored{c.Old, c.New} {
		if version != nil {
			size += overhead + len(version.Properties)
		}
	}
	return size
}

// Results returns the versions as a client gets them, decoded. Either may be nil.
func (c Change) Results() (before, after *pb.EntityResult, err error) {
	var results [2]*pb.EntityResult
	for i, version := range [...]*entity.Stored{c.Old, c.New} {
		if version != nil && err == nil {
			results[i], err = version.Result(c.Key, nil)
		}
	}
	return results[0], results[1], errors.Join(err, entity.Expand(results[:]...))
}

// Page is the changes that follow some point, in order and with none left out, as far as Through.
type Page struct {
	Changes []Change
	Through Point
}

// Merge joins pages that start at one point and are of different groups. It goes only as far as they all do.
func Merge(pages []Page) Page {
	merged := slices.MinFunc(pages, func(a, b Page) int { return a.Through.Compare(b.Through) })
	if len(pages) == 1 {
		return merged
	}
	merged.Changes = nil
	for _, page := range pages {
		merged.Changes = append(merged.Changes, page.Changes[:CountThrough(page.Changes, merged.Through)]...)
	}
	slices.SortFunc(merged.Changes, byPoint)
	return merged
}

func byPoint(a, b Change) int { return a.Compare(b.Point) }

// CountThrough returns how many of some changes, which are in order, lie at or before a point.
func CountThrough(changes []Change, through Point) int {
	n, found := slices.BinarySearchFunc(changes, Change{Point: through}, byPoint)
	if found {
		n++
	}
	return n
}

// Cut ends the page once it has some size, or a little more.
func (p *Page) Cut(size int) {
	for i, c := range p.Changes {
		if size <= 0 {
			p.Changes, p.Through = p.Changes[:i], p.Changes[i-1].Point
			return
		}
		size -= c.Size()
	}
}

// AppendWire implements peer.Binary.
func (p *Page) AppendWire(b []byte) []byte {
	b = p.Through.Append(b)
	b = wire.AppendUint(b, len(p.Changes))
	for _, c := range p.Changes {
		b = c.Append(b)
		b = appendVersion(b, c.Old)
		b = appendVersion(b, c.New)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *Page) ReadWire(r *wire.Reader) {
	p.Through = ReadPoint(r)
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		p.Changes = append(p.Changes, Change{
			Point: ReadPoint(r),
			Old:   readVersion(r),
			New:   readVersion(r),
		})
	}
}

func appendVersion(b []byte, version *entity.Stored) []byte {
	b = wire.AppendBool(b, version != nil)
	if version == nil {
		return b
	}
	b = wire.AppendUint(b, version.Version)
	b = wire.AppendUint(b, version.Created)
	return wire.AppendBytes(b, version.Properties)
}

func readVersion(r *wire.Reader) *entity.Stored {
	if !r.Bool() {
		return nil
	}
	return &entity.Stored{
		Version:    r.Int(),
		Created:    r.Int(),
		Properties: r.Bytes(),
	}
}

// Lister makes a page of the earliest changes between two points. They may come to it in any order, and more than once.
type Lister struct {
	after Point
	page  Page
	// It holds up to twice limit bytes, and size is how many it does.
	limit, size int
}

// NewLister returns a lister whose page will have about limit bytes at most.
func NewLister(after, through Point, limit int) *Lister {
	return &Lister{after: after, page: Page{Through: through}, limit: limit}
}

// Through returns the point after which changes are of no more use. It only falls.
func (l *Lister) Through() Point { return l.page.Through }

// Add notes a change.
func (l *Lister) Add(p Point) {
	if p.Compare(l.after) <= 0 || p.Compare(l.page.Through) > 0 {
		return
	}
	c := Change{Point: p}
	l.page.Changes, l.size = append(l.page.Changes, c), l.size+c.Size()
	if l.size > 2*l.limit {
		l.Page()
	}
}

// Page returns the page so far.
func (l *Lister) Page() Page {
	slices.SortFunc(l.page.Changes, byPoint)
	l.page.Changes = slices.Compact(l.page.Changes)
	l.page.Cut(l.limit)
	l.size = min(l.size, l.limit)
	return l.page
}
