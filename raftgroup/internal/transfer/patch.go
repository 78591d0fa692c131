package transfer

import (
	"crypto/sha256"
	"errors"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

const digestSize = 16

// digest stands for a row. Clients choose the rows, so it must be one that they cannot make collide.
type digest [digestSize]byte

// digester hashes rows through one buffer.
type digester struct{ buffer []byte }

func (d *digester) of(row Row) digest {
	d.buffer = row.appendWire(d.buffer[:0])
	sum := sha256.Sum256(d.buffer)
	return digest(sum[:digestSize])
}

// Want asks for the first chunk of a range, and says which rows the receiver has there.
type Want struct {
	Range
	digests []byte
}

// WantOver returns the Want whose answer is to be applied to a basis.
func WantOver(basis Chunk) Want {
	w := Want{basis.Range, make([]byte, 0, digestSize*len(basis.Rows))}
	var d digester
	for _, row := range basis.Rows {
		sum := d.of(row)
		w.digests = append(w.digests, sum[:]...)
	}
	return w
}

// AppendWire appends the form that is sent.
func (w *Want) AppendWire(b []byte) []byte { return wire.AppendBytes(w.appendWire(b), w.digests) }

// ReadWire reads what AppendWire wrote.
func (w *Want) ReadWire(r *wire.Reader) {
	w.Range = readRange(r)
	w.digests = r.Bytes()
}

// Patch is a chunk, told by how it differs from a basis.
type Patch struct {
	// End is where the chunk ends. It is empty for a group's last.
	End   []byte
	steps []step
}

// step adds so many rows of the basis, from the first on, or with none a row of its own.
type step struct {
	first, count int
	row          Row
}

// Answer returns the patch for as much of the wanted range as spells out about limit bytes, and the size of the rows that it stands for.
func (w *Want) Answer(from kv.Reader, rows Exporter, group seating.GroupID, limit int) (p Patch, read int, err error) {
	has := make(map[digest]int, len(w.digests)/digestSize)
	for i := range len(w.digests) / digestSize {
		has[digest(w.digests[i*digestSize:])] = i
	}
	var d digester
	p.End, err = scan(from, rows, group, w.Range, limit, func(row Row) int {
		read += row.size()
		if len(has) > 0 {
			if i, found := has[d.of(row)]; found {
				p.keep(i)
				return 0
			}
		}
		p.steps = append(p.steps, step{row: row.clone()})
		return row.size()
	})
	return p, read, err
}

func (p *Patch) keep(i int) {
	if n := len(p.steps) - 1; n >= 0 && p.steps[n].count > 0 && p.steps[n].first+p.steps[n].count == i {
		p.steps[n].count++
	} else {
		p.steps = append(p.steps, step{first: i, count: 1})
	}
}

var errWrongBasis = errors.New("a patch names rows that its basis lacks")

// Apply builds the chunk from the basis that the patch answers.
func (p *Patch) Apply(basis Chunk) (Chunk, error) {
	c := Chunk{Range: Range{basis.Start, p.End}}
	for _, s := range p.steps {
		switch {
		case s.count == 0:
			c.Rows = append(c.Rows, s.row)
		case s.first < 0 || s.count < 0 || s.count > len(basis.Rows)-s.first:
			return Chunk{}, errWrongBasis
		default:
			c.Rows = append(c.Rows, basis.Rows[s.first:][:s.count]...)
		}
	}
	return c, nil
}

// maxBasis bounds how far a basis grows, and with that the memory and the round that a chunk takes.
const maxBasis = 1 << 20

// NextBasisBytes returns the size of the basis to follow a chunk that the patch built: twice what the last one saved.
// So round trips go by what differs, and the digests that are sent in vain by those that were of use.
func (p *Patch) NextBasisBytes(built Chunk) int { return min(2*(built.Size()-p.Size()), maxBasis) }

// Size returns the bytes of the rows that the patch spells out.
func (p *Patch) Size() (size int) {
	for _, s := range p.steps {
		size += s.row.size()
	}
	return size
}

// AppendWire appends the form that is sent.
func (p *Patch) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(b, p.End)
	b = wire.AppendUint(b, len(p.steps))
	for _, s := range p.steps {
		b = wire.AppendUint(b, s.count)
		if s.count == 0 {
			b = s.row.appendWire(b)
		} else {
			b = wire.AppendUint(b, s.first)
		}
	}
	return b
}

// ReadWire reads what AppendWire wrote.
func (p *Patch) ReadWire(r *wire.Reader) {
	p.End = r.Bytes()
	p.steps = make([]step, r.Count())
	for i := range p.steps {
		s := &p.steps[i]
		s.count = int(r.Int())
		if s.count == 0 {
			s.row = readRow(r)
		} else {
			s.first = int(r.Int())
		}
	}
}
