//go:build linux

package deploy

import (
	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/server/certs"
	"github.com/kindred-db/kindred/internal/testkit/procs"
	"github.com/kindred-db/kindred/internal/testkit/steady"
)

// startSecured starts a cluster with TLS, and leaves its admin's token in NAME.token.
func (d *desk) startSecured(name string, nodes int) *procs.Cluster {
	d.run("kindred certs " + name)
	trust, err := certs.Trust(d.path("certs", certs.CAFile))
	d.must(err)
	c, err := procs.Start(d.Context(), procs.Config{
		Binary: d.binary, Dir: d.path(name), Nodes: nodes, TLS: trust, Flags: []string{"--mode", "firestore", "--certs-dir", d.path("certs", name)},
	})
	d.must(err)
	d.Cleanup(c.Close)
	d.export("KINDRED_ADDR="+c.Node(0).Addr, "KINDRED_CA=certs/ca.crt", "KINDRED_TOKEN_FILE="+name+".token")
	d.run("kindred token create root --role admin --cluster-key certs/cluster.key >" + name + ".token")
	return c
}

// client is the shop's, through a proxy.
func (d *desk) client(proxy string) *datastore.Client {
	d.await(func() error { return dial.Ready(d.Context(), proxy) })
	client, err := dial.Client(d.Context(), proxy, "shop")
	d.must(err)
	d.Cleanup(func() { _ = client.Close() })
	return client
}

// shopBriefly puts a little load through a proxy.
func (d *desk) shopBriefly(proxy string) {
	load := steady.Start(d.Context(), d.client(proxy))
	d.must(load.Advance())
	_, err := load.Finish(d.Context())
	d.must(err)
}
