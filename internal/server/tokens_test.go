package server_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"golang.org/x/oauth2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/oauth"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/certs"
	"github.com/kindred-db/kindred/placement"
)

// connect is the function in docs/security.md.
func connect(ctx context.Context, addr, project, caFile, token string) (*datastore.Client, error) {
	transport, err := credentials.NewClientTLSFromFile(caFile, "")
	if err != nil {
		return nil, err
	}
	bearer := oauth.TokenSource{TokenSource: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})}
	return datastore.NewClient(ctx, project,
		option.WithEndpoint(addr),
		option.WithoutAuthentication(), // none of Google's
		option.WithGRPCDialOption(grpc.WithTransportCredentials(transport)),
		option.WithGRPCDialOption(grpc.WithPerRPCCredentials(bearer)))
}

type note struct{ Text string }

func TestTheGoClientWithATokenOfEachRole(t *testing.T) {
	t.Setenv("DATASTORE_EMULATOR_HOST", "")
	s, ctx, key := newSecured(t).dev(3), t.Context(), datastore.NameKey("Note", "n", nil)
	client := func(token string, node int) *datastore.Client {
		c := must(connect(ctx, s.servers[node].Addr, "shop", filepath.Join(s.dir, certs.CAFile), token))
		t.Cleanup(func() { c.Close() })
		return c
	}
	writerToken := s.mint("w", "writer", "shop")
	writer, reader := client(writerToken, 1), client(s.mint("r", "reader"), 2)
	must(writer.Put(ctx, key, &note{"hello"}))

	var got note
	must(reader.RunInTransaction(ctx, func(tx *datastore.Transaction) error { return tx.Get(key, &got) }))
	if err := must(reader.NewTransaction(ctx)).Rollback(); err != nil || got.Text != "hello" {
		t.Errorf("a reader read %q, and its rollback gave %v", got.Text, err)
	}
	_, err := reader.RunInTransaction(ctx, func(tx *datastore.Transaction) error { return tx.Delete(key) })
	if status.Code(err) != codes.PermissionDenied || reader.Get(ctx, key, &got) != nil {
		t.Errorf("a reader's delete gave %v", err)
	}

	listed := must(dial.Call[[]placement.Token](ctx, s.as(s.keyholder(), 2), http.MethodGet, opsapi.TokensPath, struct{}{}))
	if len(listed) != 2 || listed[0].Name != "w" || listed[0].Hash != nil {
		t.Errorf("the list is %+v", listed)
	}
	s.revoke("w")
	if err := writer.Get(ctx, key, &got); status.Code(err) != codes.Unauthenticated {
		t.Errorf("a revoked token gave %v on another node", err)
	}
}

func TestAReadersTransactionHoldsUpNoWriter(t *testing.T) {
	t.Parallel()
	s, ctx := newSecured(t), t.Context()
	s.config.Node.Settings = s.config.Node.Settings.InMode(placement.Firestore, nil)
	writer := s.serve().rpcs(s.mint("w", "writer"), 0)
	for _, c := range []struct {
		client pb.DatastoreClient
		want   codes.Code
	}{{s.rpcs(s.mint("r", "reader"), 0), codes.OK}, {writer, codes.Aborted}} {
		must(c.client.Lookup(ctx, &pb.LookupRequest{ProjectId: "shop", Keys: []*pb.Key{keyIn("shop")}, ReadOptions: &pb.ReadOptions{
			ConsistencyType: &pb.ReadOptions_NewTransaction{NewTransaction: &pb.TransactionOptions{}},
		}}))
		_, err := writer.Commit(ctx, &pb.CommitRequest{ProjectId: "shop", Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: upsertIn("shop")})
		if status.Code(err) != c.want {
			t.Errorf("the write gave %v, want %v", err, c.want)
		}
	}
}

func TestTokensAreCheckedAndStoredHashed(t *testing.T) {
	s := newSecured(t).serve()
	secret := []byte(s.mint("taken", "admin"))
	named := false
	must(0, kv.Scan(s.engine, nil, func(_, value []byte) error {
		named = named || bytes.Contains(value, []byte(`"taken"`))
		if bytes.Contains(value, secret) {
			return errors.New("the token is on disk")
		}
		return nil
	}))
	if !named {
		t.Error("the token's record is not on disk")
	}
	for _, c := range []struct {
		grant opsapi.Grant
		want  dberr.Kind
	}{
		{opsapi.Grant{Name: "taken", Role: "reader"}, dberr.Exists},
		{opsapi.Grant{Name: "a/b", Role: "reader"}, dberr.Invalid},
		{opsapi.Grant{Name: "n", Role: "root"}, dberr.Invalid},
		{opsapi.Grant{Name: "n", Role: "monitor", Projects: []string{"shop"}}, dberr.Invalid},
		{opsapi.Grant{Name: "n", Role: "reader", Projects: []string{""}}, dberr.Invalid},
		{opsapi.Grant{Name: "n", Role: "backup", Projects: []string{"shop"}}, dberr.Invalid},
		{opsapi.Grant{Name: "n", Role: "reader", Namespaces: []string{"a"}}, dberr.Invalid},
		{opsapi.Grant{Name: "n", Role: "admin", Projects: []string{"shop"}, Namespaces: []string{"a"}}, dberr.Invalid},
		{opsapi.Grant{Name: "n", Role: "reader", Projects: []string{"shop"}, Namespaces: []string{"a b"}}, dberr.Invalid},
		{opsapi.Grant{Name: "n", Role: "reader", Expires: time.Now().Add(-time.Hour)}, dberr.Invalid},
	} {
		if _, err := dial.Call[opsapi.NewToken](t.Context(), s.as(string(secret), 0), http.MethodPost, opsapi.TokensPath, c.grant); !dberr.Is(err, c.want) {
			t.Errorf("%+v gave %v", c.grant, err)
		}
	}
}

func keyIn(project string) *pb.Key {
	return &pb.Key{PartitionId: &pb.PartitionId{ProjectId: project}, Path: []*pb.Key_PathElement{{Kind: "K", IdType: &pb.Key_PathElement_Id{Id: 1}}}}
}

func upsertIn(project string) []*pb.Mutation {
	return []*pb.Mutation{{Operation: &pb.Mutation_Upsert{Upsert: &pb.Entity{Key: keyIn(project)}}}}
}

func (s *secured) rpcs(token string, node int) pb.DatastoreClient {
	conn := must(s.as(token, node).Conn())
	s.t.Cleanup(func() { conn.Close() })
	return pb.NewDatastoreClient(conn)
}

func failure[T any](_ T, err error) error { return err }

func TestARequestCannotNameAnotherProjectWithin(t *testing.T) {
	s, ctx, theirs := newSecured(t).serve(), t.Context(), []*pb.Key{keyIn("theirs")}
	c := s.rpcs(s.mint("w", "writer", "ours"), 0)
	gql := func(text string) *pb.RunQueryRequest {
		return &pb.RunQueryRequest{ProjectId: "ours", QueryType: &pb.RunQueryRequest_GqlQuery{GqlQuery: &pb.GqlQuery{QueryString: text, AllowLiterals: true}}}
	}
	must(c.RunQuery(ctx, gql("SELECT * WHERE __key__ HAS ANCESTOR KEY(PROJECT('ours'), K, 1)")))
	elsewhere, incomplete := gql("SELECT * FROM K"), keyIn("theirs")
	elsewhere.PartitionId, incomplete.Path[0].IdType = theirs[0].GetPartitionId(), nil
	for name, err := range map[string]error{
		"a lookup":        failure(c.Lookup(ctx, &pb.LookupRequest{ProjectId: "ours", Keys: theirs})),
		"a mutation":      failure(c.Commit(ctx, &pb.CommitRequest{ProjectId: "ours", Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: upsertIn("theirs")})),
		"a reservation":   failure(c.ReserveIds(ctx, &pb.ReserveIdsRequest{ProjectId: "ours", Keys: theirs})),
		"an allocation":   failure(c.AllocateIds(ctx, &pb.AllocateIdsRequest{ProjectId: "ours", Keys: []*pb.Key{incomplete}})),
		"a partition":     failure(c.RunQuery(ctx, elsewhere)),
		"an ancestor":     failure(c.RunQuery(ctx, gql("SELECT * WHERE __key__ HAS ANCESTOR KEY(PROJECT('theirs'), K, 1)"))),
		"a filter by key": failure(c.RunQuery(ctx, gql("SELECT * WHERE __key__ = KEY(PROJECT('theirs'), K, 1)"))),
	} {
		if status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if _, err := c.Lookup(ctx, &pb.LookupRequest{Keys: theirs}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a request with no project gave %v", err)
	}
}

func TestAHandleIsOfNoUseInAnotherProject(t *testing.T) {
	s, ctx := newSecured(t).dev(3), t.Context()
	owner, token := s.rpcs(s.mint("owner", "writer", "theirs"), 0), s.mint("other", "writer", "ours")
	handle := must(owner.BeginTransaction(ctx, &pb.BeginTransactionRequest{ProjectId: "theirs"})).GetTransaction()
	body := slices.Clone(handle[:len(handle)-crc32.Size])
	mended := binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(slices.Concat(body, []byte("ours"))))

	for node := range 2 {
		other := s.rpcs(token, node)
		for _, h := range [][]byte{handle, mended} {
			retry := &pb.TransactionOptions{Mode: &pb.TransactionOptions_ReadWrite_{ReadWrite: &pb.TransactionOptions_ReadWrite{PreviousTransaction: h}}}
			must(other.BeginTransaction(ctx, &pb.BeginTransactionRequest{ProjectId: "ours", TransactionOptions: retry}))
			within := &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_Transaction{Transaction: h}}
			if _, err := other.Lookup(ctx, &pb.LookupRequest{ProjectId: "ours", Keys: []*pb.Key{keyIn("ours")}, ReadOptions: within}); err == nil {
				t.Error("a read ran in another project's transaction")
			}
			_, _ = other.Rollback(ctx, &pb.RollbackRequest{ProjectId: "ours", Transaction: h}) // What counts is that the owner's commit succeeds.
			_, err := other.Commit(ctx, &pb.CommitRequest{ProjectId: "ours", Mutations: upsertIn("ours"), TransactionSelector: &pb.CommitRequest_Transaction{Transaction: h}})
			if want := map[bool]codes.Code{false: codes.InvalidArgument, true: codes.Aborted}[bytes.Equal(h, mended)]; status.Code(err) != want {
				t.Errorf("a commit in another project's transaction gave %v, not %v", err, want)
			}
		}
	}
	must(owner.Commit(ctx, &pb.CommitRequest{ProjectId: "theirs", Mutations: upsertIn("theirs"), TransactionSelector: &pb.CommitRequest_Transaction{Transaction: handle}}))
	if _, err := owner.Rollback(ctx, &pb.RollbackRequest{ProjectId: "theirs", Transaction: handle}); err == nil {
		t.Error("a committed transaction was rolled back, on the strength of another project's abort")
	}
}

func TestProjectsAdminLearnsAndPinsNothingOfTheWholeCluster(t *testing.T) {
	s, ctx := newSecured(t).serve(), t.Context()
	tenant, root, base := s.as(s.mint("tenant", "admin", "a"), 0), s.as(s.mint("root", "admin"), 0), opsapi.Base+"/projects/a"
	catalog := s.servers[0].Node.Cluster.Catalog()
	got := must(dial.Call[opsapi.Snapshot](ctx, tenant, http.MethodPost, base+opsapi.SnapshotPath, opsapi.Selection{}))
	want := opsapi.Snapshot{Cluster: catalog.Cluster, At: got.At, Nodes: []placement.Node{{ID: catalog.Nodes[0].ID, ClientAddr: tenant.Addr}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the snapshot is %+v, want %+v", got, want)
	}
	layout := must(dial.Call[opsapi.Layout](ctx, tenant, http.MethodGet, opsapi.LayoutPath, struct{}{}))
	if want := slices.Repeat([][]string{{catalog.Nodes[0].ID.String()}}, len(catalog.Slots)); !reflect.DeepEqual(layout.Slots, want) {
		t.Errorf("the layout is %v, want %v", layout.Slots, want)
	}

	pin := func(as dial.Target, base string, age time.Duration) error {
		_, err := dial.Call[struct{}](ctx, as, http.MethodPost, base+opsapi.PinPath, got.At.Add(-age))
		return err
	}
	if err := pin(tenant, base, 2*time.Hour); !dberr.Is(err, dberr.Precondition) {
		t.Errorf("pinning a time whose history is gone gave %v", err)
	}
	for i := range 100 {
		if err := pin(tenant, base, 30*time.Minute+time.Duration(i)*time.Second); dberr.Is(err, dberr.Exhausted) != (i >= 10) {
			t.Fatalf("pin %d gave %v", i, err)
		}
	}
	if err := errors.Join(pin(root, opsapi.Base, 25*time.Minute), pin(root, opsapi.Base+"/projects/b", 25*time.Minute)); err != nil {
		t.Errorf("after a tenant's pins, those of a backup and of another project gave %v", err)
	}
}
