package api

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/fault"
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

func checkSize(size int) error {
	if size > MaxRequest {
		return fault.Invalidf("the request is %d bytes, and the limit is %d (10 MiB)", size, MaxRequest)
	}
	return nil
}

func undecodable(err error) error {
	if err != nil {
		return fault.Invalidf("Payload isn't valid for request: %v", err)
	}
	return nil
}

func (f format) decode(body []byte, into proto.Message) error {
	if f == protobufFormat {
		if err := checkSize(len(body)); err != nil {
			return err
		}
		return undecodable(proto.Unmarshal(body, into))
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	if err := (protojson.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(body, into); err != nil {
		return undecodable(err)
	}
	return checkSize(proto.Size(into))
}

func (f format) encode(response proto.Message) ([]byte, error) {
	encoded, err := proto.Marshal(response)
	if err != nil || f == protobufFormat {
		return encoded, err
	}
	// Stored entities ride in a response as unknown fields, which JSON would leave out.
	parsed := response.ProtoReflect().New().Interface()
	if err := proto.Unmarshal(encoded, parsed); err != nil {
		return nil, err
	}
	return protojson.Marshal(parsed)
}

var errBodyTooLarge = fault.Invalidf("the request body is over %d bytes; the limit on a request is %d (10 MiB) as protobuf", maxBody, MaxRequest)

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > maxBody {
		return nil, errBodyTooLarge
	}
	// A connection that takes no deadline is broken, and the read will say so.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	source := io.LimitReader(r.Body, maxBody+1)
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		expanded, err := gzip.NewReader(source)
		if err != nil {
			return nil, fault.Invalidf("cannot read the request body: %v", err)
		}
		source = io.LimitReader(expanded, maxBody+1)
	default:
		return nil, fault.Invalidf("Content-Encoding %q is not supported; use gzip or none", encoding)
	}
	// Only a modest length is believed before the bytes arrive.
	body := bytes.NewBuffer(make([]byte, 0, min(r.ContentLength, 256<<10)+bytes.MinRead))
	if _, err := body.ReadFrom(source); err != nil {
		return nil, fault.Invalidf("cannot read the request body: %v", err)
	}
	if body.Len() > maxBody {
		return nil, errBodyTooLarge
	}
	_ = control.SetReadDeadline(time.Time{})
	return body.Bytes(), nil
}

func writeBody(w http.ResponseWriter, f format, code int, body []byte) {
	w.Header().Set("Content-Type", string(f))
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	// If either fails the client has gone, and there is nobody to tell.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(bodyTimeout))
	w.WriteHeader(code)
	_, _ = w.Write(body)
}
