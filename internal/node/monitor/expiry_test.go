package monitor

import (
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

func TestCredentialsAreWarnedOfForThirtyDays(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	node := func(addr string, ends int, authority string, trusted ...string) opsapi.NodeStatus {
		expiries := map[string]time.Time{"node": now.AddDate(0, 0, ends), opsapi.AuthorityCertificate: now.AddDate(0, 0, 20)}
		return opsapi.NodeStatus{NodeName: opsapi.NodeName{ID: addr, Addr: addr},
			Figures: &opsapi.Figures{Certificates: &opsapi.Certificates{Expiries: expiries, Authority: authority, Trusted: trusted}}}
	}
	token := func(name string, ends time.Time) placement.Token {
		return placement.Token{Name: name, Secret: placement.Secret{Expires: ends}}
	}
	nodes := []opsapi.NodeStatus{node("a", 31, "old", "old"), node("b", 30, "new", "old", "new"), {}}
	got := expiryWarnings(nodes, []placement.Token{token("for ever", time.Time{}), token("later", now.AddDate(0, 0, 31)), token("past", now)}, now)
	a, b := nodes[0].String(), nodes[1].String()
	want := []string{
		"the certificate authority expires on 2030-01-21 at 00:00 UTC; change it, with `kindred certs --new-authority`",
		"the node certificate of " + b + " expires on 2030-01-31 at 00:00 UTC; renew it",
		"the ca.crt of " + a + " lacks the authority of the certificate of " + b + ", so new connections to that node fail",
		`the token "past" expired on 2030-01-01 at 00:00 UTC; rotate it, or revoke it`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}
