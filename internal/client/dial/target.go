package dial

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/kindred-db/kindred/internal/base/dberr"
)

// Target is a node as a command reaches it.
type Target struct {
	// Addr is the node's client port, a HOST:PORT.
	Addr string
	// TLS, if set, secures the connection. A Token always does, by default with the system's authorities.
	TLS   *tls.Config
	Token string
	// Renewed, if set, returns the TLS settings and the token to use now. It must be quick.
	Renewed func() (*tls.Config, string)
}

// now returns the target with its latest credentials.
func (t Target) now() Target {
	if t.Renewed != nil {
		t.TLS, t.Token = t.Renewed()
	}
	return t
}

// String leaves the token out, wherever a Target is printed.
func (t Target) String() string { return t.Addr }

func (t Target) secured() bool { return t.TLS != nil || t.Token != "" }

// send makes one request. It keeps no connection, since nodes come and go, and uses no proxy.
func (t Target) send(ctx context.Context, method, path, contentType string, body io.Reader) (*http.Response, error) {
	t = t.now()
	scheme := "http://"
	if t.secured() {
		scheme = "https://"
	}
	req, err := http.NewRequestWithContext(ctx, method, scheme+t.Addr+path, body)
	if err != nil {
		return nil, fmt.Errorf("address %q: %w", t.Addr, err)
	}
	req.Header.Set("Content-Type", contentType)
	if t.Token != "" {
		req.Header.Set("Authorization", "Bearer "+t.Token)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: t.TLS.Clone()}).RoundTrip(req)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, dberr.New(dberr.Precondition, "the node at %s is not trusted; check --ca, and the hosts given to kindred certs: %v", t.Addr, err)
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return nil, dberr.New(dberr.Precondition, "the node at %s does not use TLS; leave out --ca and --token-file", t.Addr)
	}
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, dberr.New(dberr.Unavailable, "no node answers at %s: %v", t.Addr, err)
	}
	return resp, nil
}

// Stream makes an HTTP request and returns the body of its response. A refusal is a *dberr.Error.
func (t Target) Stream(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	resp, err := t.send(ctx, method, path, contentType, body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer func() { _ = resp.Body.Close() }()
	if err := Refusal(resp.Body); err != nil {
		return nil, err
	}
	return nil, dberr.New(dberr.Unknown, "%s answered %s to %s %s", t.Addr, resp.Status, method, path)
}

// Refusal returns the *dberr.Error that a node has written as JSON, or nil if the text is not one.
func Refusal(text io.Reader) error {
	var refusal struct {
		Error struct {
			Message string `json:"message"`
			Status  string `json:"status"`
			Details []struct {
				Reason string `json:"reason"`
			} `json:"details"`
		} `json:"error"`
	}
	if json.NewDecoder(text).Decode(&refusal) != nil || refusal.Error.Message == "" {
		return nil
	}
	e := &dberr.Error{Kind: dberr.Kind(code.Code_value[refusal.Error.Status]), Message: refusal.Error.Message}
	if details := refusal.Error.Details; len(details) > 0 {
		e.Reason = details[0].Reason
	}
	return e
}

// Call makes a request of the operator's API, in JSON both ways.
func Call[Reply, Request any](ctx context.Context, t Target, method, path string, req Request) (reply Reply, err error) {
	text, err := json.Marshal(req)
	if err != nil {
		return reply, err
	}
	ctx, stop := t.WhileAlive(ctx)
	defer stop()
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
