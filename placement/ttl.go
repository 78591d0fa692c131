package placement

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// Google's limits.
const (
	maxTTLPolicies = 1000
	maxTTLOffset   = math.MaxInt32
)

// TTLPolicy has the entities of a kind deleted once the time in a property, and then an offset, have passed.
// It applies to every project, database and namespace.
type TTLPolicy struct {
	// ID is that of the policy's expiry index.
	ID            uint64 `json:"ID,omitempty"`
	Kind          string `json:"Kind"`
	Property      string `json:"Property"`
	OffsetSeconds int64  `json:"OffsetSeconds"`
}

// Offset is how long after the property's time an entity expires.
func (p TTLPolicy) Offset() time.Duration { return time.Duration(p.OffsetSeconds) * time.Second }

// Index returns the policy's expiry index.
func (p TTLPolicy) Index() index.Definition {
	return index.Definition{ID: p.ID, Kind: p.Kind, Expiry: p.Property}
}

// Validate names what is wrong with the policy.
func (p TTLPolicy) Validate() error {
	if p.OffsetSeconds < 0 || p.OffsetSeconds > maxTTLOffset {
		return dberr.Invalidf("a TTL policy's offset must be from 0 to %d seconds, and is %d", maxTTLOffset, p.OffsetSeconds)
	}
	return cmp.Or(entity.CheckName("kind", p.Kind, false), entity.CheckName("property name", p.Property, false))
}

// TTLOf returns a kind's policy.
func (c *Catalog) TTLOf(kind string) (p TTLPolicy, found bool) {
	if i := slices.IndexFunc(c.TTL, func(p TTLPolicy) bool { return p.Kind == kind }); i >= 0 {
		return c.TTL[i], true
	}
	return p, false
}

// SetTTL puts a policy in place of any that its kind has. A change of the offset alone keeps the index.
func (c *Catalog) SetTTL(p TTLPolicy) error {
	if err := p.Validate(); err != nil {
		return err
	}
	old, _ := c.TTLOf(p.Kind)
	p.ID = old.ID
	if p.Property != old.Property {
		c.Indexes.LastID++
		p.ID = c.Indexes.LastID
	}
	c.RemoveTTL(p.Kind)
	c.TTL = append(c.TTL, p)
	size := 0
	for _, p := range c.TTL {
		size += len(p.Kind) + len(p.Property)
	}
	if len(c.TTL) > maxTTLPolicies || size > index.MaxDefinitionBytes {
		return dberr.New(dberr.Precondition, "a cluster may have %d TTL policies, whose names come to at most %d bytes; remove some first", maxTTLPolicies, index.MaxDefinitionBytes)
	}
	slices.SortFunc(c.TTL, func(a, b TTLPolicy) int { return cmp.Compare(a.Kind, b.Kind) })
	return nil
}

// RemoveTTL removes a kind's policy, if it has one.
func (c *Catalog) RemoveTTL(kind string) {
	c.TTL = slices.DeleteFunc(c.TTL, func(p TTLPolicy) bool { return p.Kind == kind })
}

// KeptIndexes returns, in order of ID, the indexes that each node builds: those declared, and the TTL policies'.
func (c *Catalog) KeptIndexes() []index.Definition {
	all := slices.Clone(c.Indexes.Declared)
	for _, p := range c.TTL {
		all = append(all, p.Index())
	}
	slices.SortFunc(all, func(a, b index.Definition) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
