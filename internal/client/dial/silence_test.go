package dial

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestASlowCallIsGivenUpOnlyOnceItsNodeFallsSilent(t *testing.T) {
	const answered = 2
	var checks atomic.Int32
	node := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" || checks.Add(1) > answered {
			<-r.Context().Done()
		}
	}))
	defer node.Close()
	target := Target{Addr: node.Listener.Addr().String()}

	ctx, stop := target.whileAlive(t.Context(), 2*time.Second)
	defer stop()
	_, err := target.Stream(ctx, http.MethodGet, "/slow", "text/plain", nil)
	if err == nil || !strings.Contains(err.Error(), "has not answered for 2s") {
		t.Errorf("the call ended with %v", err)
	}
	if got := checks.Load(); got != answered+1 {
		t.Errorf("it ended after %d health checks, of which the first %d were answered", got, answered)
	}
}
