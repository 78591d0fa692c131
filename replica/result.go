package replica

import (
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// Status is where a commit stands in one group. Its values are part of the stored format.
type Status uint8

// The first four are final, and the group remembers them.
const (
	Committed Status = iota + 1
	// Aborted means a conflict, or a fence that came first.
	Aborted
	// Failed means that a mutation was refused.
	Failed
	// Collided means that an allocated ID was in use or reserved.
	Collided
	Prepared
	// Blocked means that another's lock is in the way. Another copy of the command may yet succeed.
	Blocked
	// Forgotten means that the commit has expired. It will not be applied, but may have been.
	Forgotten
)

// Refused reports whether the commit can never take effect in the group.
func (s Status) Refused() bool { return s == Aborted || s == Failed || s == Collided }

// Result is a group's answer to a command.
type Result struct {
	Status Status
	// At is the time of a commit, or the stamp of a prepare.
	At        hlc.Timestamp
	Mutations []MutationResult
	Note      []byte
	// Others are the transaction's other groups, from a prepared anchor.
	Others []entity.Key
	// Failure is the client's error, if the status is Failed.
	Failure *dberr.Error
	// Holder owns the lock, if the status is Blocked.
	Holder Owner
	// IndexUpdates is this replica's count. It is not remembered.
	IndexUpdates int

	// refusal is stored in place of Failure. Only a command of version 1 has none.
	refusal *entity.Refusal
}

// MutationResult is what a mutation did. A zero time stands for the commit's,
// which a prepare does not know.
type MutationResult struct {
	Exists, Conflict bool
	Version, Created int64
	Transforms       []*pb.Value
}

// The flags of a stored MutationResult. The usual one takes a single byte.
const (
	flagExists = 1 << iota
	flagConflict
	flagTimes
	flagTransforms
)

func (m *MutationResult) append(b []byte) []byte {
	var flags byte
	for i, set := range [...]bool{m.Exists, m.Conflict, m.Version != 0 || m.Created != 0, len(m.Transforms) > 0} {
		if set {
			flags |= 1 << i
		}
	}
	b = wire.AppendUint(b, flags)
	if flags&flagTimes != 0 {
		b = wire.AppendUint(b, m.Version)
		b = wire.AppendUint(b, m.Created)
	}
	if flags&flagTransforms != 0 {
		// Results of transforms are numbers, times and nulls, which always marshal.
		values, _ := proto.Marshal(&pb.ArrayValue{Values: m.Transforms})
		b = wire.AppendBytes(b, values)
	}
	return b
}

func readMutationResult(r *wire.Reader) MutationResult {
	flags := r.Uint()
	m := MutationResult{Exists: flags&flagExists != 0, Conflict: flags&flagConflict != 0}
	if flags&flagTimes != 0 {
		m.Version = r.Int()
		m.Created = r.Int()
	}
	if flags&flagTransforms != 0 {
		var values pb.ArrayValue
		if proto.Unmarshal(r.Bytes(), &values) != nil {
			r.Fail()
		}
		m.Transforms = values.GetValues()
	}
	return m
}

// encode returns the part of a result that is the same on every replica.
func (res *Result) encode() []byte {
	b := make([]byte, 0, 24+len(res.Mutations))
	b = wire.AppendUint(b, res.Status)
	switch res.Status {
	case Committed, Prepared:
		b = wire.AppendUint(b, res.At)
		b = wire.AppendUint(b, len(res.Mutations))
		for i := range res.Mutations {
			b = res.Mutations[i].append(b)
		}
		b = wire.AppendBytes(b, res.Note)
		b = appendKeys(b, res.Others)
	case Failed:
		b = res.appendFailure(b)
	case Blocked:
		b = res.Holder.Append(b)
	default:
	}
	return b
}

// DecodeResult reads the result of a proposal.
func DecodeResult(data []byte) (Result, error) {
	r := wire.NewReader(data)
	res := Result{Status: Status(r.Uint())}
	switch res.Status {
	case Committed, Prepared:
		res.At = hlc.Timestamp(r.Int())
		res.Mutations = make([]MutationResult, r.Count())
		for i := range res.Mutations {
			res.Mutations[i] = readMutationResult(r)
		}
		res.Note = r.Bytes()
		res.Others = readKeys(r)
	case Failed:
		res.readFailure(r)
	case Blocked:
		res.Holder = ReadOwner(r)
	default:
	}
	if r.More() {
		res.IndexUpdates = int(r.Uint())
	}
	return res, r.Done()
}

// codedFailure stands where a failure in text has its kind, which is never zero.
const codedFailure dberr.Kind = 0

func (res *Result) appendFailure(b []byte) []byte {
	if res.refusal != nil {
		b = wire.AppendUint(b, codedFailure)
		return res.refusal.Append(b)
	}
	b = wire.AppendUint(b, res.Failure.Kind)
	return wire.AppendBytes(b, res.Failure.Message)
}

func (res *Result) readFailure(r *wire.Reader) {
	kind := dberr.Kind(r.Uint())
	if kind == codedFailure {
		res.refusal = new(entity.ReadRefusal(r))
		res.Failure = dberr.From(*res.refusal)
		return
	}
	res.Failure = &dberr.Error{Kind: kind, Message: r.Text()}
}
