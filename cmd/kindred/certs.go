package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/server/certs"
)

func certsCommand() *cobra.Command {
	const longest = 3650
	var (
		dir    string
		days   int
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "certs HOST[,HOST...]...",
		Short: "Make the certificates and keys of a small cluster",
		Long: "Make a directory for each node, to be its --certs-dir. Each argument is one node: the names\n" +
			"and addresses by which clients know it. Loopback is always among them.\n\n" +
			"The first run also makes the certificate authority. Run it again to add a node or to renew\n" +
			"one; a running node picks up its new files by itself.",
		Example: "  kindred certs n1 n2 n3\n  kindred certs db4.example.com,10.0.0.4",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, nodes []string) error {
			if days < 1 || days > longest {
				return usagef("--days is %d; give 1 to %d", days, longest)
			}
			for host := range strings.SplitSeq(strings.Join(nodes, ","), ",") {
				if err := certs.CheckHost(host); err != nil {
					return usageError{err}
				}
			}
			authority, err := certs.OpenAuthority(dir)
			if err != nil {
				return err
			}
			var dirs []string
			for _, hosts := range nodes {
				made, err := authority.Issue(strings.Split(hosts, ","), time.Duration(days)*24*time.Hour)
				if err != nil {
					return err
				}
				dirs = append(dirs, made)
			}
			ca := filepath.Join(dir, certs.CAFile)
			if asJSON {
				return printJSON(cmd.OutOrStdout(), struct {
					CA    string   `json:"CA"`
					Nodes []string `json:"Nodes"`
				}{ca, dirs})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Give each node its own directory, as --certs-dir:\n  %s\nGive clients %s, as --ca. Keep the rest of %s secret.\n",
				strings.Join(dirs, "\n  "), ca, dir)
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "certs", "the `directory` of the authority, and of the nodes' directories")
	cmd.Flags().IntVar(&days, "days", 825, "how many `days` the nodes' certificates last")
	addJSONFlag(cmd.Flags(), &asJSON)
	return cmd
}
