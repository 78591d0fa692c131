package bulk

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// patience is how long a cluster that has answered before may fail to, before the work is given up.
const patience = 2 * time.Minute

// Remote is a cluster as a command reaches it. Once the cluster has answered, a
// request that fails for a passing reason is sent again, to each known node in turn.
type Remote struct {
	target dial.Target

	mu sync.Mutex
	// addrs starts with the node to try next.
	addrs    []string
	answered bool
}

// NewRemote returns a Remote that starts with one node, and learns of the others from a snapshot.
func NewRemote(target dial.Target) *Remote {
	return &Remote{target: target, addrs: []string{target.Addr}}
}

func within(project, path string) string {
	if project == "" {
		return opsapi.Base + path
	}
	return opsapi.Base + "/projects/" + url.PathEscape(project) + path
}

// passing reports whether a request might succeed if it were sent again.
func passing(err error) bool {
	return slices.Contains([]dberr.Kind{dberr.Unavailable, dberr.Exhausted, dberr.Deadline, dberr.Unknown, dberr.Aborted}, dberr.From(err).Kind)
}

func refusedForLoad(err error) bool { return dberr.Is(err, dberr.Exhausted) }

func (r *Remote) post(ctx context.Context, path, contentType string, body []byte, resend func(error) bool) ([]byte, error) {
	began := time.Now()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		target := r.target
		r.mu.Lock()
		target.Addr = r.addrs[0]
		r.mu.Unlock()

		reply, err := postOnce(ctx, target, path, contentType, body)

		r.mu.Lock()
		r.answered = r.answered || err == nil || refusedForLoad(err)
		if err != nil && r.addrs[0] == target.Addr {
			r.addrs = append(r.addrs[1:], target.Addr)
		}
		answered := r.answered
		r.mu.Unlock()
		// A node that we were not given may be out of our reach in any way, such as a certificate for another name.
		again := err != nil && (resend(err) || target.Addr != r.target.Addr && dberr.Is(err, dberr.Precondition) && time.Since(began) < opsapi.CallTime)
		if !again || !answered || time.Since(began) > patience || sched.Sleep(ctx, sched.Real{}, pause) != nil {
			return reply, err
		}
	}
}

func postOnce(ctx context.Context, target dial.Target, path, contentType string, body []byte) ([]byte, error) {
	attempt, cancel := context.WithTimeout(ctx, opsapi.CallTime+5*time.Second)
	defer cancel()
	stream, err := target.Stream(attempt, http.MethodPost, path, contentType, bytes.NewReader(body))
	var reply bytes.Buffer
	if err == nil {
		defer func() { _ = stream.Close() }() // All that matters has been read.
		if _, err = io.Copy(&reply, stream); err != nil {
			err = dberr.New(dberr.Unknown, "the answer of %s broke off: %v", target.Addr, err)
		}
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return reply.Bytes(), err
}

func postJSON[Request any](ctx context.Context, r *Remote, path string, req Request) ([]byte, error) {
	body, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	return r.post(ctx, path, "application/json", body, passing)
}

// Load implements Cluster.
func (r *Remote) Load(ctx context.Context, batch *pb.CommitRequest) error {
	resend := passing
	for _, m := range batch.GetMutations() {
		if path := m.GetUpsert().GetKey().GetPath(); path[len(path)-1].GetIdType() == nil {
			resend = refusedForLoad // Each arrival would make a new entity.
		}
	}
	return r.postProto(ctx, within(batch.GetProjectId(), opsapi.LoadPath), batch, resend)
}

func (r *Remote) postProto(ctx context.Context, path string, batch proto.Message, resend func(error) bool) error {
	body, err := proto.Marshal(batch)
	if err != nil {
		return dberr.Invalidf("a batch cannot be sent: %v", err)
	}
	// Were the type to say protobuf, so would a refusal be.
	_, err = r.post(ctx, path, "application/octet-stream", body, resend)
	return err
}

// Snapshot implements Cluster.
func (r *Remote) Snapshot(ctx context.Context, sel opsapi.Selection) (snapshot opsapi.Snapshot, err error) {
	reply, err := postJSON(ctx, r, within(sel.Project, opsapi.SnapshotPath), sel)
	if err == nil {
		err = json.Unmarshal(reply, &snapshot)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, node := range snapshot.Nodes {
		if !slices.Contains(r.addrs, node.ClientAddr) {
			r.addrs = append(r.addrs, node.ClientAddr)
		}
	}
	return snapshot, err
}

// PinHistory implements Cluster.
func (r *Remote) PinHistory(ctx context.Context, project string, at hlc.Timestamp) error {
	_, err := postJSON(ctx, r, within(project, opsapi.PinPath), at)
	return err
}

// RecordBackup tells the cluster that one of its backups is whole.
func (r *Remote) RecordBackup(ctx context.Context, whole opsapi.WholeBackup) error {
	_, err := postJSON(ctx, r, within("", opsapi.RecordBackupPath), whole)
	return err
}

// Scan implements Cluster.
func (r *Remote) Scan(ctx context.Context, scan opsapi.Scan) (page opsapi.Page, err error) {
	err = postForPage(ctx, r, within(scan.Project, opsapi.ScanPath), scan, page.ReadWire)
	return page, err
}

func postForPage[Request any](ctx context.Context, r *Remote, path string, req Request, read func(*wire.Reader)) error {
	reply, err := postJSON(ctx, r, path, req)
	if err != nil {
		return err
	}
	in := wire.NewReader(reply)
	read(in)
	if in.Done() != nil {
		return fmt.Errorf("a page from the node: %w", in.Done())
	}
	return nil
}
