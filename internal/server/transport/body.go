package transport

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/fastjson"
)

// format is the Content-Type of an HTTP response, and so the form of the request.
type format string

const (
	jsonFormat format = "application/json; charset=utf-8"
	// Java's client reads an error only if its type is exactly this.
	protobufFormat format = "application/x-protobuf"
)

// maxDepth bounds the nesting of messages in JSON. It is far beyond any valid entity.
const maxDepth = 500

// formatOf goes by Content-Type, or by Accept for a request without one.
func formatOf(r *http.Request) format {
	kind := r.Header.Get("Content-Type")
	if kind == "" {
		kind = r.Header.Get("Accept")
	}
	kind, _, _ = strings.Cut(kind, ";")
	switch strings.ToLower(strings.TrimSpace(kind)) {
	case string(protobufFormat), "application/protobuf":
		return protobufFormat
	}
	return jsonFormat
}

func checkSize(size int64, limit int) error {
	if size > int64(limit) {
		return dberr.Invalidf("the request is %d bytes, and the limit is %d (%.3g MiB)", size, limit, float64(limit)/(1<<20))
	}
	return nil
}

func undecodable(err error) error {
	if err != nil {
		return dberr.Invalidf("Payload isn't valid for request: %v", err)
	}
	return nil
}

func (f format) decode(ctx context.Context, p *pass, body []byte, into proto.Message) error {
	if f == protobufFormat {
		if err := checkSize(int64(len(body)), MaxRequest); err != nil {
			return err
		}
		return p.unmarshal(ctx, body, into)
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	if len(body) > small {
		if err := p.reserveParts(ctx, jsonParts(body)); err != nil {
			return err
		}
	}
	if err := (protojson.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(body, into); err != nil {
		return undecodable(err)
	}
	return checkSize(int64(proto.Size(into)), MaxRequest)
}

func (f format) encode(response proto.Message) ([]byte, error) {
	if f == protobufFormat {
		return proto.Marshal(response)
	}
	return fastjson.Marshal(response)
}

var errBodyTooLarge = dberr.Invalidf("the request is too large: the limit is %d bytes (10 MiB) as protobuf, and %d as JSON", MaxRequest, maxBody)

func (s *Server) readBody(w http.ResponseWriter, r *http.Request, p *pass) ([]byte, error) {
	if r.ContentLength > maxBody {
		return nil, errBodyTooLarge
	}
	encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
	if encoding != "" && encoding != "identity" && encoding != "gzip" {
		return nil, dberr.Invalidf("Content-Encoding %q is not supported; use gzip or none", encoding)
	}
	// A connection that takes no deadline is broken, and the read will say so.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(s.config.Limits.Transfer))
	body, err := p.read(r.Context(), io.LimitReader(r.Body, maxBody+1), int(r.ContentLength), maxBody, encoding == "gzip")
	if err != nil {
		return nil, err
	}
	if len(body) > maxBody {
		return nil, errBodyTooLarge
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

// writeReply fails only before it has written anything.
func (s *Server) writeReply(w http.ResponseWriter, r *http.Request, route Route, response proto.Message) error {
	f := formatOf(r)
	body, err := f.encode(response)
	if err != nil {
		return err
	}
	held, err := s.holdReply(r.Context(), route, len(body))
	if err != nil {
		return err
	}
	defer s.budgets.replyBytes.Give(held)
	writeBody(w, f, http.StatusOK, body, s.config.Limits.Transfer)
	return nil
}

func writeBody(w http.ResponseWriter, f format, code int, body []byte, within time.Duration) {
	w.Header().Set("Content-Type", string(f))
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	// If either fails the client has gone, and there is nobody to tell.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(within))
	w.WriteHeader(code)
	_, _ = w.Write(body)
}
