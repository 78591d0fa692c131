package server

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/server/transport"
)

func TestCallHasAsLongAsItsClientAllows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		patient, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for _, c := range []struct {
			client context.Context
			want   time.Duration
		}{{patient, time.Hour - 100*time.Millisecond}, {t.Context(), time.Minute}} {
			began := time.Now()
			_ = answerInTime(c.client, transport.Call{Request: new(pb.LookupRequest)}, func(ctx context.Context) error {
				<-ctx.Done()
				return nil
			})
			if got := time.Since(began); got != c.want {
				t.Errorf("the call was ended after %v, want %v", got, c.want)
			}
		}
	})
}
