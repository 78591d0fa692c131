// Package feed is the change feed's data: positions, filters, changes and lines, and their encodings.
// It decides how changes are merged and cut into lines, and knows nothing of where they are stored.
package feed

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// Point is a place in the feed's order, which is by time and then by key. No entity changes twice at one time.
type Point struct {
	At  hlc.Timestamp
	Key entity.Key
}

// pastKeys sorts after every key.
const pastKeys entity.Key = "\xff"

// EndOf returns the point that follows every change of a time.
func EndOf(at hlc.Timestamp) Point { return Point{at, pastKeys} }

// Whole reports whether the point ends its time, and so cuts no commit.
func (p Point) Whole() bool { return p.Key == pastKeys }

// Settled returns the latest time of which no change follows the point.
func (p Point) Settled() hlc.Timestamp {
	if p.Whole() {
		return p.At
	}
	return p.At - 1
}

// Compare orders two points.
func (p Point) Compare(other Point) int {
	if p.At != other.At {
		return cmp.Compare(p.At, other.At)
	}
	return cmp.Compare(p.Key, other.Key)
}

// Append appends the form that is sent.
func (p Point) Append(b []byte) []byte {
	b = wire.AppendUint(b, p.At)
	return wire.AppendBytes(b, p.Key)
}

// ReadPoint reads what Append wrote.
func ReadPoint(r *wire.Reader) Point {
	return Point{
		At:  hlc.Timestamp(r.Int()),
		Key: entity.Key(r.Bytes()),
	}
}

// Position says what a consumer has had: everything up to a point. It names no node and no row, so it is good anywhere.
type Position struct {
	Point
	// Initial says that what it has had are the entities that existed at the point's time, up to its key.
	Initial bool
	// Cluster and Catalog, which is a version, tell whether the data has been replaced since.
	Cluster, Catalog uint64
}

const positionVersion = 1

// AppendWire appends the form that is sent.
func (p *Position) AppendWire(b []byte) []byte {
	b = p.Append(b)
	b = wire.AppendBool(b, p.Initial)
	b = wire.AppendUint(b, p.Cluster)
	return wire.AppendUint(b, p.Catalog)
}

// ReadWire reads what AppendWire wrote.
func (p *Position) ReadWire(r *wire.Reader) {
	p.Point = ReadPoint(r)
	p.Initial = r.Bool()
	p.Cluster = r.Uint()
	p.Catalog = r.Uint()
}

// appendText ends with a checksum, so that a position which was mangled is never taken for another.
func (p Position) appendText(b []byte) []byte {
	raw := p.AppendWire(append(make([]byte, 0, 64), positionVersion))
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return base64.RawURLEncoding.AppendEncode(b, raw)
}

// String returns the form that consumers keep.
func (p Position) String() string { return string(p.appendText(nil)) }

// ParsePosition reads what String returned.
func ParsePosition(text string) (p Position, err error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if end := len(raw) - crc32.Size; err == nil && end > 0 && raw[0] == positionVersion && binary.BigEndian.Uint32(raw[end:]) == crc32.ChecksumIEEE(raw[:end]) {
		r := wire.NewReader(raw[1:end])
		p.ReadWire(r)
		if r.Done() == nil && p.At > 0 && (p.Key.WellFormed() || p.Whole() || p.Key == "") {
			return p, nil
		}
	}
	return Position{}, dberr.Invalidf("%.100q is not a position that a change feed has given", text)
}

const (
	lostReason = "POSITION_LOST"
	startAgain = "; discard what was derived from the feed, and start again with --initial (initial=true in a URL)"
)

// IsLost reports whether an error, which may have come over HTTP, is one of those below.
func IsLost(err error) bool { return err != nil && dberr.From(err).Reason == lostReason }

func lost(code dberr.Code, cause string) *dberr.Error {
	return &dberr.Error{Kind: dberr.Precondition, Code: code, Reason: lostReason, Message: cause + startAgain}
}

// The reasons for which a feed cannot go on from a position.
var (
	ErrTooOld       = lost("feed.too_old", "the position is too old: no live replica has all the changes since")
	ErrReplaced     = lost("feed.replaced", "the position is from before the data was reset or restored")
	ErrOtherCluster = lost("feed.other_cluster", "the position is from another cluster, or from before this one was restored or recovered")
)
