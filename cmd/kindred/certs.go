package main

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/server/certs"
)

type certsFlags struct {
	dir                                  string
	days                                 int
	renew, newAuthority, retireAuthority bool
	json                                 bool
}

// certsReport is what a run of certs did.
type certsReport struct {
	CA    string   `json:"CA"`
	Nodes []string `json:"Nodes"`
	// NewAuthority names the authority that the run made, if it made one.
	NewAuthority string `json:"NewAuthority,omitempty"`
}

func certsCommand() *cobra.Command {
	var f certsFlags
	cmd := &cobra.Command{
		Use:   "certs [HOST[,HOST...]...]",
		Short: "Make the certificates and keys of a small cluster",
		Long: "Make a directory for each node, to be its --certs-dir. Each argument is one node: the names\n" +
			"and addresses by which clients know it. Loopback is always among them.\n\n" +
			"The first run also makes the certificate authority. Run it again to add a node, or with --renew.\n" +
			"To change the authority, run it with --new-authority, then --renew, then --retire-authority, and\n" +
			"copy the files out after each. Running nodes and proxies pick up their new files by themselves.",
		Example:     "  kindred certs n1 n2 n3\n  kindred certs db4.example.com,10.0.0.4\n  kindred certs --renew",
		Annotations: map[string]string{flagsOnly: "renew new-authority retire-authority"},
		Args:        cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, nodes []string) error {
			if err := f.check(nodes); err != nil {
				return err
			}
			report, err := f.run(nodes)
			if err != nil {
				return err
			}
			if f.json {
				return printJSON(cmd.OutOrStdout(), report)
			}
			return f.print(cmd.OutOrStdout(), report)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "dir", "certs", "the `directory` of the authority, and of the nodes' directories")
	flags.IntVar(&f.days, "days", 825, "how many `days` the nodes' certificates last")
	flags.BoolVar(&f.renew, "renew", false, "give every node in --dir a new key and certificate, for the hosts that it has")
	flags.BoolVar(&f.newAuthority, "new-authority", false, "make a new authority, to be trusted beside the old one")
	flags.BoolVar(&f.retireAuthority, "retire-authority", false, "stop trusting the old authority, once every node is renewed")
	addJSONFlag(flags, &f.json)
	return cmd
}

func (f *certsFlags) check(nodes []string) error {
	const longest = 3650
	if f.days < 1 || f.days > longest {
		return usagef("--days is %d; give 1 to %d", f.days, longest)
	}
	jobs := 0
	for _, asked := range []bool{len(nodes) > 0, f.renew, f.newAuthority, f.retireAuthority} {
		if asked {
			jobs++
		}
	}
	if jobs != 1 {
		return usagef("give the hosts of some nodes, or else one of --renew, --new-authority and --retire-authority")
	}
	if len(nodes) == 0 && !certs.HasAuthority(f.dir) {
		return fmt.Errorf("%s holds no authority; give --dir the directory in which kindred certs made this cluster's files", f.dir)
	}
	for _, hosts := range nodes {
		for host := range strings.SplitSeq(hosts, ",") {
			if err := certs.CheckHost(host); err != nil {
				return usageError{err}
			}
		}
	}
	return nil
}

func (f *certsFlags) run(nodes []string) (report certsReport, err error) {
	authority, err := certs.OpenAuthority(f.dir)
	if err != nil {
		return report, err
	}
	lifetime := time.Duration(f.days) * day
	switch {
	case f.renew:
		report.Nodes, err = authority.Renew(lifetime)
	case f.newAuthority:
		report.Nodes, err = authority.Replace()
	case f.retireAuthority:
		report.Nodes, err = authority.RetireOld()
	}
	for _, hosts := range nodes {
		dir, err := authority.Issue(strings.Split(hosts, ","), lifetime)
		if err != nil {
			return report, err
		}
		report.Nodes = append(report.Nodes, dir)
	}
	report.CA = filepath.Join(f.dir, certs.CAFile)
	if err == nil && (authority.New || f.newAuthority) {
		report.NewAuthority = authority.Name()
	}
	return report, err
}

func (f *certsFlags) print(out io.Writer, r certsReport) error {
	next := fmt.Sprintf("Give clients %s, as --ca. Keep the rest of %s secret.", r.CA, f.dir)
	switch {
	case f.newAuthority:
		fmt.Fprintf(out, "Made a new authority, %s, which is trusted beside the old one.\n", r.NewAuthority)
		next = fmt.Sprintf("Give every client and proxy %s. Only when they and the nodes all have it, run: kindred certs --renew", r.CA)
	case r.NewAuthority != "":
		fmt.Fprintf(out, "Made a new authority, %s, and a new cluster key, since %s had none.\n"+
			"No existing cluster accepts these files. To add a node to one, give --dir its authority's directory.\n", r.NewAuthority, f.dir)
	case f.renew:
		next = "Clients need nothing new."
	}
	_, err := fmt.Fprintf(out, "Give each node its own directory, as --certs-dir:\n  %s\n%s\n", strings.Join(r.Nodes, "\n  "), next)
	return err
}
