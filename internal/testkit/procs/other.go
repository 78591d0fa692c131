package procs

import (
	"errors"
	"os"
)

// StartOther runs a cluster of some other program, such as one that Kindred is
// measured against. It makes each node's data directory and takes the whole
// command line from args. It cannot tell when the nodes are ready.
func StartOther(binary, dir string, nodes int, args func(self *Node, all []*Node) []string) (*Cluster, error) {
	c := &Cluster{config: Config{Binary: binary, Dir: dir, Nodes: nodes}}
	var errs []error
	for range nodes {
		_, err := c.newNode()
		errs = append(errs, err)
	}
	for _, n := range c.Nodes() {
		n.args = args(n, c.Nodes())
		errs = append(errs, os.MkdirAll(n.DataDir, 0o700), n.Start())
	}
	if err := errors.Join(errs...); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
