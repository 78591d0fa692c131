package monitor

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

// expiryNotice is how long before its end a certificate or a token is warned of. deploy/alerts.yml has the same.
const expiryNotice = 30 * 24 * time.Hour

// expiryWarnings names the credentials that will soon stop working. Open connections
// outlive a bad certificate, so nothing else shows one until a node restarts.
func expiryWarnings(nodes []opsapi.NodeStatus, tokens []placement.Token, now time.Time) (warnings []string) {
	warn := func(what string, end time.Time, cure string) {
		if end.IsZero() || end.Sub(now) > expiryNotice {
			return
		}
		verb := "expires"
		if !now.Before(end) {
			verb = "expired"
		}
		if text := fmt.Sprintf("%s %s on %s; %s", what, verb, end.UTC().Format("2006-01-02 at 15:04 UTC"), cure); !slices.Contains(warnings, text) {
			warnings = append(warnings, text)
		}
	}
	secured := slices.DeleteFunc(slices.Clone(nodes), func(n opsapi.NodeStatus) bool { return n.Figures == nil || n.Certificates == nil })
	for _, n := range secured {
		for _, name := range slices.Sorted(maps.Keys(n.Certificates.Expiries)) {
			end := n.Certificates.Expiries[name]
			if name == opsapi.AuthorityCertificate {
				warn("the certificate authority", end, "change it, with `kindred certs --new-authority`")
			} else {
				warn(fmt.Sprintf("the %s certificate of %s", name, n.NodeName), end, "renew it")
			}
		}
		if i := slices.IndexFunc(secured, func(other opsapi.NodeStatus) bool {
			return !slices.Contains(other.Certificates.Trusted, n.Certificates.Authority)
		}); i >= 0 {
			warnings = append(warnings, fmt.Sprintf("the ca.crt of %s lacks the authority of the certificate of %s, so new connections to that node fail", secured[i].NodeName, n.NodeName))
		}
	}
	for _, token := range tokens {
		warn(fmt.Sprintf("the token %q", token.Name), token.Expires, "rotate it, or revoke it")
	}
	return warnings
}
