package auth

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

const day = 24 * time.Hour

// ring is a catalog with one token, and every secret that it has had.
type ring struct {
	t       *testing.T
	catalog placement.Catalog
	texts   []string
}

func newRing(t *testing.T, lifetime time.Duration) *ring {
	r := &ring{t: t}
	if err := Add(&r.catalog, NewToken(opsapi.Grant{Name: "shop", Role: "reader"}, r.secret(time.Now().Add(lifetime)), time.Now())); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *ring) secret(expires time.Time) placement.Secret {
	text, secret, err := NewSecret(expires, time.Now())
	if err != nil {
		r.t.Fatal(err)
	}
	r.texts = append(r.texts, text)
	return secret
}

func (r *ring) rotate(overlap time.Duration) error {
	secret := r.secret(time.Time{})
	if err := Rotate(&r.catalog, "shop", secret, overlap, time.Now()); err != nil {
		return err
	}
	if again := Rotate(&r.catalog, "shop", secret, overlap, time.Now()); !errors.Is(again, placement.ErrUnchanged) {
		return fmt.Errorf("the same change, made again, gave %w", again)
	}
	return nil
}

// expect takes a word of the answer to each secret, oldest first.
func (r *ring) expect(err error, words ...string) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
	guard := NewGuard(func() *placement.Catalog { return &r.catalog }, "key")
	for i, word := range words {
		if _, err := guard.Identify("Bearer " + r.texts[i]); !strings.Contains(fmt.Sprint(err), word) || err != nil && !dberr.Is(err, dberr.Unauthenticated) {
			r.t.Errorf("secret %d gave %v, want %q", i, err, word)
		}
	}
}

const good = "<nil>"

func TestSecretsEndOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRing(t, 10*day)
		time.Sleep(9 * day)
		r.expect(r.rotate(time.Hour), good, good)
		time.Sleep(time.Hour)
		r.expect(nil, "has been rotated, and this secret", good)
		time.Sleep(10*day - time.Hour - time.Second)
		r.expect(r.rotate(day), "not one of this cluster's", good, good)
		time.Sleep(time.Second) // An overlap never lengthens a secret's life.
		r.expect(nil, "not one", "has been rotated, and", good)
		time.Sleep(10 * day)
		r.expect(nil, "not one", "has been rotated, and", "expired at")
		r.expect(r.rotate(day), "not one", "not one", "has been rotated, and", good)
	})
}

func TestOverlapsAreBoundedAndCanBeCutShort(t *testing.T) {
	r := newRing(t, 10*day)
	for range maxRetiring {
		r.expect(r.rotate(day), good, good)
	}
	if err := Rotate(&r.catalog, "shop", placement.Secret{}, day, time.Now()); !dberr.Is(err, dberr.Precondition) {
		t.Errorf("one rotation too many gave %v", err)
	}
	r.expect(r.rotate(0), "not one", "not one", "not one", "not one", "has been rotated, and", good)
}
