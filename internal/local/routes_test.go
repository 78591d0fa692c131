package local_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	ct "github.com/kindred-db/kindred/internal/clustertest"
	"github.com/kindred-db/kindred/internal/dial"
	"github.com/kindred-db/kindred/internal/fault"
	"github.com/kindred-db/kindred/internal/local"
)

func TestResetRefusesAProjectInAChunkedBody(t *testing.T) {
	node := dial.Target{Addr: ct.Start(t, local.Config{Nodes: 1}).Addr(0)}
	for body, refused := range map[string]bool{`{"project": "shop"}`: true, "{}": false, "": false} {
		ofUnknownLength := io.MultiReader(strings.NewReader(body))
		reply, err := node.Stream(t.Context(), http.MethodPost, "/reset", "application/json", ofUnknownLength)
		if err == nil {
			err = reply.Close()
		}
		if fault.Is(err, fault.Invalid) != refused || (err != nil) != refused {
			t.Errorf("the body %q gave %v", body, err)
		}
	}
}
