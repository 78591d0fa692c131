package transport

import (
	"cmp"
	"encoding/json"
	"net/http"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// httpCodes is google.rpc's mapping. Any other code is a 500.
var httpCodes = map[code.Code]int{
	code.Code_INVALID_ARGUMENT:    http.StatusBadRequest,
	code.Code_FAILED_PRECONDITION: http.StatusBadRequest,
	code.Code_OUT_OF_RANGE:        http.StatusBadRequest,
	code.Code_UNAUTHENTICATED:     http.StatusUnauthorized,
	code.Code_PERMISSION_DENIED:   http.StatusForbidden,
	code.Code_NOT_FOUND:           http.StatusNotFound,
	code.Code_ABORTED:             http.StatusConflict,
	code.Code_ALREADY_EXISTS:      http.StatusConflict,
	code.Code_RESOURCE_EXHAUSTED:  http.StatusTooManyRequests,
	code.Code_CANCELLED:           499,
	code.Code_UNIMPLEMENTED:       http.StatusNotImplemented,
	code.Code_UNAVAILABLE:         http.StatusServiceUnavailable,
	code.Code_DEADLINE_EXCEEDED:   http.StatusGatewayTimeout,
}

func httpCodeOf(s *status.Status) int {
	return cmp.Or(httpCodes[code.Code(s.GetCode())], http.StatusInternalServerError)
}

// writeError answers in the form that the request's client reads.
func writeError(w http.ResponseWriter, r *http.Request, cause error) {
	s := clientError(cause).GRPCStatus().Proto()
	httpCode := httpCodeOf(s)
	f := formatOf(r)
	body, err := f.encodeError(s, httpCode)
	if err != nil {
		http.Error(w, s.GetMessage(), httpCode)
		return
	}
	if httpCode == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if r.ContentLength != 0 {
		// net/http drains what is left of the body before it answers, and must not wait for ever.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(openTimeout))
	}
	writeBody(w, f, httpCode, body, openTimeout)
}

type jsonError struct {
	Code    int               `json:"code"`
	Message string            `json:"message"`
	Status  string            `json:"status"`
	Details []json.RawMessage `json:"details,omitempty"`
}

func (f format) encodeError(s *status.Status, httpCode int) ([]byte, error) {
	if f == protobufFormat {
		return proto.Marshal(s)
	}
	e := jsonError{Code: httpCode, Message: s.GetMessage(), Status: code.Code(s.GetCode()).String()}
	for _, detail := range s.GetDetails() {
		encoded, err := protojson.Marshal(detail)
		if err != nil {
			return nil, err
		}
		e.Details = append(e.Details, encoded)
	}
	body, err := json.Marshal(map[string]jsonError{"error": e})
	return append(body, '\n'), err
}
