package kv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// Sections merges the sections of a space, whose rows are keyed by a section's number, in four bytes, and then a name.
// It keeps only the next name of each, so thousands of sections need one iterator, and a step
// forwards costs a seek only in those that it passes a row of. The zero value is ready to Seek.
type Sections struct {
	// heads has the first name from floor on of each section that has one, in falling order.
	heads  []*sectionHead
	floor  []byte
	placed bool
	seek   []byte
}

type sectionHead struct {
	section uint32
	name    []byte
}

const sectionPrefixSize = 1 + 4

func fallingOrder(a, b *sectionHead) int {
	return cmp.Or(bytes.Compare(b.name, a.name), cmp.Compare(b.section, a.section))
}

// Seek moves every section to its first name at or after one. Each call must be given an iterator over the same rows.
func (s *Sections) Seek(it Iterator, space Space, name []byte) {
	forwards := s.placed && bytes.Compare(name, s.floor) >= 0
	s.floor, s.placed = append(s.floor[:0], name...), true
	if !forwards {
		s.placeAll(it, space)
		return
	}
	for len(s.heads) > 0 && bytes.Compare(s.Least(), s.floor) < 0 {
		head := s.heads[len(s.heads)-1]
		s.heads = s.heads[:len(s.heads)-1]
		if section, found := s.seekFloor(it, space, head.section); found && section == head.section {
			head.name = append(head.name[:0], it.Key()[sectionPrefixSize:]...)
			place, _ := slices.BinarySearchFunc(s.heads, head, fallingOrder)
			s.heads = slices.Insert(s.heads, place, head)
		}
	}
}

func (s *Sections) placeAll(it Iterator, space Space) {
	s.heads = s.heads[:0]
	for next := uint64(0); next <= math.MaxUint32; {
		section, found := s.seekFloor(it, space, uint32(next))
		if !found {
			break
		}
		next = uint64(section)
		if name := it.Key()[sectionPrefixSize:]; bytes.Compare(name, s.floor) >= 0 {
			s.heads, next = append(s.heads, &sectionHead{section, bytes.Clone(name)}), next+1
		}
	}
	slices.SortFunc(s.heads, fallingOrder)
}

// seekFloor seeks the floor in a section, and returns the section that it lands in.
func (s *Sections) seekFloor(it Iterator, space Space, section uint32) (landed uint32, found bool) {
	s.seek = append(binary.BigEndian.AppendUint32(append(s.seek[:0], byte(space)), section), s.floor...)
	if !it.SeekGE(s.seek) {
		return 0, false
	}
	return binary.BigEndian.Uint32(it.Key()[1:]), true
}

// Least returns the least name that any section is at, or nil. It is valid until the next Seek.
func (s *Sections) Least() []byte {
	if len(s.heads) == 0 {
		return nil
	}
	return s.heads[len(s.heads)-1].name
}

// Having appends, in order, the sections that have a name with a prefix. No section may be at a lesser name.
func (s *Sections) Having(sections []uint32, prefix []byte) []uint32 {
	for i := len(s.heads) - 1; i >= 0 && bytes.HasPrefix(s.heads[i].name, prefix); i-- {
		sections = append(sections, s.heads[i].section)
	}
	slices.Sort(sections)
	return sections
}

// SectionsOf returns the Sections with which to walk a space of a reader. A Seeker keeps them from one walk to the next.
func SectionsOf(r Reader, space Space) *Sections {
	if s, seeks := r.(*Seeker); seeks {
		return &s.walkOf(byte(space)).sections
	}
	return new(Sections)
}
