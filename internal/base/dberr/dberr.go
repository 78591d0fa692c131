// Package dberr holds the errors that reach a client. Each has a kind that says
// what the caller knows, keeps it through wrapping and between nodes, and
// becomes a gRPC status here and nowhere else.
package dberr

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Kind says what a caller may conclude from an error. Its values are gRPC's codes.
type Kind codes.Code

// The kinds of error.
const (
	// Invalid means that the request can never succeed as written.
	Invalid = Kind(codes.InvalidArgument)
	// NotFound means that something the request needs is absent.
	NotFound = Kind(codes.NotFound)
	// Exists means that something the request would make is already there.
	Exists = Kind(codes.AlreadyExists)
	// Precondition means that the request needs the system in another state.
	Precondition = Kind(codes.FailedPrecondition)
	// Aborted means that nothing was written, and the work may be run again.
	Aborted = Kind(codes.Aborted)
	// Unavailable makes clients resend the request, so it must be safe to repeat.
	Unavailable = Kind(codes.Unavailable)
	// Exhausted means that the request was refused for load, with nothing written.
	Exhausted = Kind(codes.ResourceExhausted)
	// Deadline means that time ran out; a commit may still apply.
	Deadline = Kind(codes.DeadlineExceeded)
	// Canceled means that the caller gave up; a commit may still apply.
	Canceled = Kind(codes.Canceled)
	// Unknown means that a commit may or may not have applied.
	Unknown = Kind(codes.Unknown)
	// Unauthenticated means that the request has no valid credentials.
	Unauthenticated = Kind(codes.Unauthenticated)
	// Denied means that the caller may not do this.
	Denied = Kind(codes.PermissionDenied)
	// Unsupported means that Kindred does not offer the feature.
	Unsupported = Kind(codes.Unimplemented)
	// Internal means a fault in Kindred or beneath it.
	Internal = Kind(codes.Internal)
)

// Code tells a sentinel from all others, as "package.name". Nodes send it to each
// other, so it must never change. The message may.
type Code string

// Error is an error with a kind.
type Error struct {
	Kind    Kind   `json:"Kind"`
	Message string `json:"Message"`
	// Code names the sentinel that the error is, or is a copy of. Clients do not see it.
	Code Code `json:"Code,omitempty"`
	// Reason and Details, when set, reach the client as a google.rpc.ErrorInfo.
	Reason  string            `json:"Reason,omitempty"`
	Details map[string]string `json:"Details,omitempty"`
}

// ReasonReadTime is the reason of an error that says that a read's time is too old, or in the future.
const ReasonReadTime = "READ_TIME"

// New returns an error of the given kind.
func New(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Sentinel returns an error that errors.Is finds in its copies too, such as one from another node.
func Sentinel(kind Kind, code Code, message string) *Error {
	return &Error{Kind: kind, Code: code, Message: message}
}

// WithDetails returns a copy of the error that has these details.
func (e *Error) WithDetails(details map[string]string) *Error {
	detailed := *e
	detailed.Details = details
	return &detailed
}

// Invalidf returns an Invalid error.
func Invalidf(format string, args ...any) error { return New(Invalid, format, args...) }

func (e *Error) Error() string { return e.Message }

// Is makes errors.Is find a sentinel in a copy, by its code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && e.Code != "" && e.Code == other.Code
}

// GRPCStatus is how gRPC learns the code.
func (e *Error) GRPCStatus() *status.Status {
	s := status.New(codes.Code(e.Kind), e.Message)
	if e.Reason == "" {
		return s
	}
	detailed, err := s.WithDetails(&errdetails.ErrorInfo{Reason: e.Reason, Domain: "kindred", Metadata: e.Details})
	if err != nil {
		return s
	}
	return detailed
}

// FromStatus undoes GRPCStatus, for the error of a gRPC call.
func FromStatus(err error) *Error {
	s := status.Convert(err)
	e := &Error{Kind: Kind(s.Code()), Message: s.Message()}
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			e.Reason, e.Details = info.GetReason(), info.GetMetadata()
		}
	}
	return e
}

// From gives any non-nil error a kind. One that has none is Internal.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		whole := *e
		whole.Message = err.Error()
		return &whole
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return &Error{Kind: Deadline, Message: err.Error()}
	case errors.Is(err, context.Canceled):
		return &Error{Kind: Canceled, Message: err.Error()}
	}
	return &Error{Kind: Internal, Message: err.Error()}
}

// Is reports whether err is of the given kind.
func Is(err error, kind Kind) bool { return err != nil && From(err).Kind == kind }
