package devcluster_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
)

func TestResetRefusesAProjectInAChunkedBody(t *testing.T) {
	node := dial.Target{Addr: ct.Start(t, devcluster.Config{Nodes: 1}).Addr(0)}
	for body, refused := range map[string]bool{`{"project": "shop"}`: true, "{}": false, "": false} {
		ofUnknownLength := io.MultiReader(strings.NewReader(body))
		reply, err := node.Stream(t.Context(), http.MethodPost, "/reset", "application/json", ofUnknownLength)
		if err == nil {
			err = reply.Close()
		}
		if dberr.Is(err, dberr.Invalid) != refused || (err != nil) != refused {
			t.Errorf("the body %q gave %v", body, err)
		}
	}
}
