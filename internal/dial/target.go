package dial

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"

	"github.com/kindred-db/kindred/internal/fault"
)

// Target is a node as a command reaches it.
type Target struct {
	// Addr is the node's client port, a HOST:PORT.
	Addr string
}

// Conn returns a gRPC connection that resends no call.
func (t Target) Conn() (*grpc.ClientConn, error) { return Conn(t.Addr) }

// Stream makes an HTTP request and returns the body of its response. A refusal is a *fault.Error.
func (t Target) Stream(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+t.Addr+path, body)
	if err != nil {
		return nil, fmt.Errorf("address %q: %w", t.Addr, err)
	}
	req.Header.Set("Content-Type", contentType)
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	if err != nil {
		return nil, fault.New(fault.Unavailable, "no node answers at %s: %v", t.Addr, err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	var refusal struct {
		Error struct{ Message, Status string }
	}
	if json.NewDecoder(resp.Body).Decode(&refusal) != nil || refusal.Error.Message == "" {
		return nil, fault.New(fault.Unknown, "%s answered %s to %s %s", t.Addr, resp.Status, method, path)
	}
	return nil, &fault.Error{Kind: fault.Kind(code.Code_value[refusal.Error.Status]), Message: refusal.Error.Message}
}

// Call makes a request of the operator's API, in JSON both ways.
func Call[Reply, Request any](ctx context.Context, t Target, method, path string, req Request) (reply Reply, err error) {
	text, err := json.Marshal(req)
	if err != nil {
		return reply, err
	}
	body, err := t.Stream(ctx, method, path, "application/json", bytes.NewReader(text))
	if err != nil {
		return reply, err
	}
	defer func() { _ = body.Close() }()
	if err := json.NewDecoder(body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("read the answer of %s: %w", t.Addr, err)
	}
	return reply, nil
}
