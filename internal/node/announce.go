package node

import (
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/placement"
)

// announce logs what sort of cluster the node is in, and which of its flags did not count.
func (c Config) announce(catalog *placement.Catalog) {
	c.Log.Info(fmt.Sprintf("this cluster keeps %s of everything, and can lose %s", plural.Count(catalog.Factor, "copy", "copies"), plural.Count(catalog.Tolerance(), "node", "nodes")),
		"cluster", catalog.Cluster, "node", c.Self.ID, "nodes", len(catalog.Nodes))
	if catalog.Factor == 1 && len(catalog.Nodes) > 1 && c.Self.Factor != 1 {
		c.Log.Warn("there is still only one copy of everything, so this node shares the load and adds no safety; " +
			"once there are three nodes, run `kindred config --replication-factor 3`")
	}
	c.Log.Info(catalog.Settings.Mode.Explain())

	warn := func(given placement.Flag, inForce, remedy string) {
		if given.Value != inForce && slices.Contains(c.GivenFlags, given.Name) {
			c.Log.Warn("a flag differs from the cluster's setting, which stands; to change that, "+remedy, "flag", given.Name, "given", given.Value, "cluster", inForce)
		}
	}
	warn(placement.Flag{Name: "--slots-per-namespace", Value: fmt.Sprint(c.SlotsPerNamespace)}, fmt.Sprint(catalog.Slots.PerNamespace()), "restore a `kindred backup` into a new cluster")
	inForce := catalog.Settings.Flags()
	for i, given := range c.Settings.Flags() {
		warn(given, inForce[i].Value, fmt.Sprintf("run `kindred config %s=%s`", given.Name, given.Value))
	}
	warn(placement.Flag{Name: "--replication-factor", Value: fmt.Sprint(c.Self.Factor)}, fmt.Sprint(catalog.Factor), fmt.Sprintf("run `kindred config --replication-factor=%d`", c.Self.Factor))
}
