package opsapi

import (
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
)

// The routes of a revert are POSTs below Base, or below Base/projects/P.
const (
	CheckRevertPath = "/revert/check"
	PlanRevertPath  = "/revert/plan"
	RevertPath      = "/revert"
)

// Revert asks for a page of the entities that differ between two times. With no project it is of all.
type Revert struct {
	feed.Filter
	// To is the time to go back to, and From is a later snapshot's.
	To   hlc.Timestamp `json:"To"`
	From hlc.Timestamp `json:"From"`
	// After is the last page's Next, or empty.
	After []byte `json:"After"`
}

// RevertAction is what a revert does to an entity.
type RevertAction uint8

// The actions. A revert spares an entity that someone has written since its From.
const (
	Create RevertAction = iota
	Change
	Delete
	Spare
)

func (a RevertAction) String() string { return [...]string{"create", "change", "delete", "spare"}[a] }

// RevertStep is an action on one entity.
type RevertStep struct {
	Key    entity.Key
	Action RevertAction
}

// RevertPage is some steps. There may be none, though more follow.
type RevertPage struct {
	Steps []RevertStep
	// Next is where the next page starts. It is empty after the last.
	Next []byte
}

// AppendWire appends the form that is sent.
func (p *RevertPage) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(b, p.Next)
	for _, step := range p.Steps {
		b = wire.AppendBytes(b, step.Key)
		b = wire.AppendUint(b, step.Action)
	}
	return b
}

// ReadWire reads what AppendWire wrote.
func (p *RevertPage) ReadWire(r *wire.Reader) {
	p.Next = r.Bytes()
	for r.More() {
		p.Steps = append(p.Steps, RevertStep{
			Key:    entity.Key(r.Bytes()),
			Action: min(RevertAction(r.Uint()), Spare),
		})
	}
}
