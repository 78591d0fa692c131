package main

import "github.com/spf13/cobra"

func readyCommand() *cobra.Command {
	var addr string
	var credentials credentialFlags
	cmd := &cobra.Command{
		Use:   "ready",
		Short: "Exit with status 0 if a node is ready to serve",
		Long: "Ask a node's /readyz once, and exit with status 0 if it is ready, or 1 with the reason.\n" +
			"This is the health check of an image that holds no other program.",
		Example: "  kindred ready --addr 127.0.0.1:8082",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := credentials.reach(addr)
			if err != nil {
				return err
			}
			return target.Ready(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&addr, "addr", defaultAddr, "the node's client `host:port`")
	credentials.addCredentials(cmd.Flags())
	return cmd
}
