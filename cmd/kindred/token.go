package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/auth"
	"github.com/kindred-db/kindred/internal/server/certs"
	"github.com/kindred-db/kindred/placement"
)

type tokenFlags struct {
	clientFlags
	clusterKey string
}

func tokenCommand() *cobra.Command {
	var f tokenFlags
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create, list and revoke bearer tokens",
		Long: "Create, list and revoke the bearer tokens that a node with --certs-dir asks for.\n\n" +
			"These commands need an admin token. To make the first, or to replace a lost one, give\n" +
			"--cluster-key in its place.",
		Example: "  kindred token create root --role admin --ca certs/ca.crt --cluster-key certs/cluster.key > root.token\n" +
			"  kindred token list --ca certs/ca.crt --token-file root.token",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	f.add(cmd.PersistentFlags())
	cmd.PersistentFlags().StringVar(&f.clusterKey, "cluster-key", "", "prove your right with the nodes' cluster.key `file`, in place of a token")
	cmd.AddCommand(f.createCommand(), f.listCommand(), f.revokeCommand())
	return cmd
}

func (f *tokenFlags) target() (dial.Target, error) {
	if f.clusterKey == "" {
		return f.clientFlags.target()
	}
	key, err := certs.ReadClusterKey(f.clusterKey)
	if err != nil {
		return dial.Target{}, fmt.Errorf("--cluster-key: %w", err)
	}
	// The token file is not read: it may be the one that is lost, or about to be written.
	target, err := credentialFlags{ca: f.ca}.reach(f.addr)
	target.Token = key.Keyholder()
	return target, err
}

func (f *tokenFlags) createCommand() *cobra.Command {
	var grant opsapi.Grant
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token, and print it",
		Long: "Make a token, and print it. The cluster keeps only a hash, so it cannot be shown again.\n\n" +
			"A reader looks up and queries. A writer also commits. An admin also manages indexes,\n" +
			"data in and out, tokens and the cluster. With --project, a token reaches only that project's data.",
		Example:     "  (umask 077; kindred token create shop --role writer --project shop > shop.token)",
		Args:        cobra.ExactArgs(1),
		Annotations: map[string]string{flagsOnly: "role project"},
		RunE: func(cmd *cobra.Command, args []string) error {
			grant.Name = args[0]
			if err := auth.Validate(grant); err != nil {
				return usageError{err}
			}
			target, err := f.target()
			if err != nil {
				return err
			}
			made, err := dial.Call[opsapi.NewToken](cmd.Context(), target, http.MethodPost, opsapi.TokensPath, grant)
			if err != nil {
				return err
			}
			if f.json {
				return printJSON(cmd.OutOrStdout(), made)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), made.Token)
			return err
		},
	}
	cmd.Flags().StringVar(&grant.Role, "role", "", "the token's `role`: monitor, reader, writer or admin")
	// Not a StringSlice, which reads an empty value as no limit at all.
	cmd.Flags().StringArrayVar(&grant.Projects, "project", nil, "limit the token to this `project`; repeat it for more (default: the whole cluster)")
	return cmd
}

func (f *tokenFlags) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the tokens' names, roles and projects",
		Example: "  kindred token list --ca certs/ca.crt --token-file root.token",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := f.target()
			if err != nil {
				return err
			}
			tokens, err := dial.Call[[]placement.Token](cmd.Context(), target, http.MethodGet, opsapi.TokensPath, struct{}{})
			if err != nil {
				return err
			}
			if f.json {
				return printJSON(cmd.OutOrStdout(), tokens)
			}
			rows := [][]string{{"NAME", "ROLE", "PROJECTS", "CREATED"}}
			for _, t := range tokens {
				rows = append(rows, []string{t.Name, t.Role, cmp.Or(strings.Join(t.Projects, ","), "(all)"), t.Created.Format(time.RFC3339)})
			}
			return printTable(cmd.OutOrStdout(), rows)
		},
	}
}

func (f *tokenFlags) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Revoke a token",
		Long:    "Revoke a token. When the command returns, every live node refuses it.",
		Example: "  kindred token revoke shop --ca certs/ca.crt --token-file root.token",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := f.target()
			if err != nil {
				return err
			}
			_, err = dial.Call[struct{}](cmd.Context(), target, http.MethodDelete, opsapi.TokensPath+"/"+url.PathEscape(args[0]), struct{}{})
			if err != nil {
				return err
			}
			if f.json {
				return printJSON(cmd.OutOrStdout(), struct {
					Revoked string `json:"Revoked"`
				}{args[0]})
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "Revoked token", args[0])
			return err
		},
	}
}
