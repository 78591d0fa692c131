package dial

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// answerTime bounds a question that takes a node no work.
const answerTime = 2 * time.Second

// Ready is Target.Ready for a node with no TLS.
func Ready(ctx context.Context, addr string) error { return Target{Addr: addr}.Ready(ctx) }

// Ready asks the node once whether it is ready. The error says why it is not.
func (t Target) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	response, err := t.send(ctx, http.MethodGet, "/readyz", "text/plain", nil)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // The status is answer enough.
	return fmt.Errorf("%s answers %s: %s", t.Addr, response.Status, strings.TrimSpace(string(reason)))
}

// Reachable returns why no call gets through to the node, if that is so. Unlike gRPC, it tells a mistake about TLS from an absent node.
func (t Target) Reachable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	return t.askHealth(ctx)
}

func (t Target) askHealth(ctx context.Context) error {
	body, err := t.Stream(ctx, http.MethodGet, "/healthz", "text/plain", nil)
	if err != nil {
		return err
	}
	return body.Close()
}
