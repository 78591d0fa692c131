package googleadmin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

// maxJobs bounds the imports and exports that one node runs at once.
const maxJobs = 4

// work is an import or export whose files are open.
type work struct {
	run      func(context.Context) (output string, err error)
	progress func() (entities, bytes progress)
	release  func() error
}

// job is work from before its operation is listed until its end is.
type job struct {
	work
	ctx     context.Context
	cancel  context.CancelCauseFunc
	project string
	// ran is done once the work reads and writes no more.
	ran sync.WaitGroup
	// end is set under the lock of jobs.
	end *outcome
}

type jobs struct {
	tasks *sched.Tasks
	mu    sync.Mutex
	byID  map[uint64]*job
}

type jobQuestion struct {
	Job    uint64 `json:"Job"`
	Cancel bool   `json:"Cancel"`
}

// jobCall answers nil for a job that the node does not have.
var jobCall = peer.Method[jobQuestion, *outcome]{Name: "admin.job", Lane: peer.Calls}

var (
	errCancelled   = dberr.New(dberr.Canceled, "the operation was cancelled; an import keeps what it has written")
	errInterrupted = dberr.New(dberr.Aborted, "the node that ran the operation stopped; start it again")
)

func (s *jobs) serve(_ context.Context, _ peer.NodeID, q jobQuestion) (*outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j := s.byID[q.Job]
	if j == nil {
		return nil, nil
	}
	if q.Cancel {
		j.cancel(errCancelled)
	}
	return cmp.Or(j.end, j.soFar()), nil
}

func (j *job) soFar() *outcome {
	o := new(outcome)
	o.Entities, o.Bytes = j.progress()
	return o
}

// Interrupt stops this node's imports and exports of a project or, for "", of any.
func (s *Server) Interrupt(project string) {
	s.jobs.mu.Lock()
	all := slices.Collect(maps.Values(s.jobs.byID))
	s.jobs.mu.Unlock()
	for _, j := range all {
		if project == "" || j.project == project {
			j.cancel(errCancelled)
			j.ran.Wait()
		}
	}
}

func (s *jobs) add(id uint64, project string, open func() (work, error)) (j *job, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := 0
	for _, j := range s.byID {
		if j.end == nil {
			running++
		}
	}
	if running == maxJobs {
		return nil, dberr.New(dberr.Exhausted, "this node is already running %d imports and exports", maxJobs)
	}
	j = &job{project: project}
	if j.work, err = open(); err == nil {
		j.ctx, j.cancel = context.WithCancelCause(context.Background())
		j.ran.Add(1)
		s.byID[id] = j
	}
	return j, err
}

func (s *jobs) remove(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, id)
}

// launch opens an operation's files, lists it, and sets it going.
func (s *Server) launch(ctx context.Context, op *operation, open func() (work, error)) (*longrunningpb.Operation, error) {
	op.Node, op.Job = s.node.Endpoint.ID(), rand.Uint64()
	j, err := s.jobs.add(op.Job, op.Project, open)
	if err != nil {
		return nil, err
	}
	err = s.enter(ctx, op)
	if own := *op; err != nil || !s.jobs.tasks.Go(func(stopping context.Context) { s.runJob(stopping, &own, j) }) {
		j.ran.Done()
		s.jobs.remove(op.Job)
		return nil, errors.Join(cmp.Or[error](err, errInterrupted), j.release())
	}
	if s.files.Wait {
		return s.await(ctx, ctx, op)
	}
	return op.proto()
}

func (s *Server) runJob(stopping context.Context, op *operation, j *job) {
	defer context.AfterFunc(stopping, func() { j.cancel(errInterrupted) })()
	output, err := j.run(j.ctx)
	j.ran.Done()
	if err != nil && j.ctx.Err() != nil {
		err = context.Cause(j.ctx)
	}
	end := j.soFar()
	end.Output = output
	end.finish(errors.Join(err, j.release()))
	s.jobs.mu.Lock()
	j.end = end
	s.jobs.mu.Unlock()
	op.outcome = *end
	// If the end cannot be recorded now, whoever next asks after the job records it.
	if s.conclude(stopping, op) == nil {
		s.jobs.remove(op.Job)
	}
}

// followJob brings an import or export up to date. While its node is down, nothing more is known.
func (s *Server) followJob(ctx context.Context, op *operation, cancel bool) error {
	switch known, err := jobCall.Call(ctx, s.node.Endpoint, op.Node, jobQuestion{op.Job, cancel}); {
	case err == nil && known != nil:
		op.outcome = *known
	case err == nil, s.node.Cluster.Catalog().Node(op.Node) == nil:
		op.finish(errInterrupted) // If the job has only just ended, conclude finds its true end.
	case cancel || !errors.Is(err, peer.ErrDown):
		return err
	}
	return nil
}
