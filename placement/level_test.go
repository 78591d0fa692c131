package placement

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/peer"
)

func TestCatalogWithUnknownFieldsIsKeptWholeAndNeverChanged(t *testing.T) {
	for name, after := range map[string]string{"at the top": `{`, "in a node": `"Nodes":[{`, "in the settings": `"Settings":{`} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				newer := r.nodes[0].Catalog().clone()
				newer.Version++
				text := bytes.Replace(newer.encode(), []byte(after), []byte(after+`"Novelty":7,`), 1)
				r.register = memoryRegister{text, 1}
				for _, n := range r.nodes {
					r.until("the node has the catalog", func() bool { return n.Catalog().Version == newer.Version })
					_, stored, err := readIdentity(n.disk)
					r.ok(err)
					sent, err := json.Marshal(stored)
					r.ok(err)
					if !bytes.Equal(sent, text) {
						t.Errorf("a node stores and sends\n%s\nwant\n%s", sent, text)
					}
				}
				_, err := r.nodes[0].Latest(r.ctx)
				r.ok(err)
				if err := r.nodes[0].member.RaiseIDFloor(r.ctx, 5); !dberr.Is(err, dberr.Precondition) || !bytes.Equal(r.register.value, text) {
					t.Errorf("a change gave %v, and left %s", err, r.register.value)
				}
			})
		})
	}
}

func TestCatalogAboveTheBinarysLevelIsNeverChanged(t *testing.T) {
	simulate(t, func(r *rig) {
		newer := r.nodes[0].Catalog().clone()
		newer.Level = SupportedLevels().Max + 1 // Its version stays, so that no node adopts it and stops.
		r.register = memoryRegister{newer.encode(), 1}
		if err := r.nodes[0].member.RaiseIDFloor(r.ctx, 5); !errors.Is(err, ErrWrongLevel) || r.register.version != 1 {
			t.Errorf("a change gave %v, and version %d of the register", err, r.register.version)
		}
	})
}

func TestBinaryRunsOnlyAtItsLevels(t *testing.T) {
	for level, runs := range map[peer.Level]bool{1: false, 2: true, 3: true, 4: false} {
		if err := checkLevel(level, peer.Levels{Min: 2, Max: 3}); errors.Is(err, ErrWrongLevel) == runs {
			t.Errorf("at level %d: %v", level, err)
		}
	}
}
