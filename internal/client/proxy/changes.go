package proxy

import (
	"cmp"
	"context"
	"net/http"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/changes"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// changesRoute passes a change feed on. When its node fails, the same response goes on from another.
func (p *Proxy) changesRoute() transport.HTTPRoute {
	follower := changes.Follower{FirstPatience: patience, Patience: patience, Pick: func(context.Context) (dial.Target, error) {
		if u, _ := p.pick(nil, nil); u != nil {
			return u.target, nil
		}
		return dial.Target{}, cmp.Or[error](p.Ready(), dberr.New(dberr.Unavailable, "the proxy has no ready node"))
	}}
	return transport.HTTPRoute{
		Route: transport.ChangesRoute, Pattern: "GET " + opsapi.ChangesPath("{project}"),
		Stream: func(out *transport.Lines, r *http.Request) error {
			req, err := feed.ParseRequest(r.PathValue("project"), r.URL.RawQuery)
			if err != nil {
				return err
			}
			return follower.Follow(r.Context(), req, func(lines []byte, _ string) error { return out.Send(lines) })
		},
	}
}
