package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
)

// ttlFlags are those of `gcloud firestore fields ttls`.
type ttlFlags struct {
	databaseFlags
	kind, offset    string
	enable, disable bool
}

// gcloudTTLsCommand is `gcloud firestore fields ttls`, for a running emulator.
func gcloudTTLsCommand() *cobra.Command {
	var f ttlFlags
	list := &cobra.Command{Use: "list", Short: "List the emulator's TTL policies", Args: cobra.NoArgs, RunE: f.list}
	update := &cobra.Command{
		Use: "update PROPERTY", Short: "Set or remove a TTL policy", Args: cobra.ExactArgs(1), RunE: f.update,
		Annotations: map[string]string{flagsOnly: "collection-group enable-ttl disable-ttl expiration-offset"},
	}
	update.Flags().BoolVar(&f.enable, "enable-ttl", false, "delete the kind's entities once the time in the property has passed")
	update.Flags().BoolVar(&f.disable, "disable-ttl", false, "remove the policy on the property")
	update.Flags().StringVar(&f.offset, "expiration-offset", "", "how `long` after the property's time an entity expires, such as 24h")
	update.Flags().Bool("async", false, "has no effect; gcloud accepts it")
	ttls := &cobra.Command{Use: "ttls", Short: "List, set and remove the emulator's TTL policies", Hidden: true}
	f.add(ttls.PersistentFlags(), ttlFormats)
	ttls.PersistentFlags().StringVar(&f.kind, "collection-group", "", "the `kind`")
	ttls.AddCommand(list, update)
	return ttls
}

const ttlFormats = "yaml, json or none"

// fieldsOf returns the emulator, and the path of a kind's fields there.
func (f *ttlFlags) fieldsOf(kind string) (dial.Target, string, error) {
	if f.format != "yaml" && f.format != "json" && f.format != "none" {
		return dial.Target{}, "", usagef("--format is %q; give %s", f.format, ttlFormats)
	}
	emulator, path, err := f.reach()
	return emulator, path + "/collectionGroups/" + url.PathEscape(kind) + "/fields", err
}

func (f *ttlFlags) list(cmd *cobra.Command, _ []string) error {
	emulator, path, err := f.fieldsOf(cmp.Or(f.kind, devcluster.EveryKind))
	if err != nil {
		return err
	}
	listed, err := dial.Call[devcluster.Fields](cmd.Context(), emulator, http.MethodGet, path+"?filter=ttlConfig:*", struct{}{})
	if err != nil {
		return err
	}
	if f.format == "json" {
		return printJSON(cmd.OutOrStdout(), listed.Fields)
	}
	for i := 0; i < len(listed.Fields) && err == nil; i++ {
		err = f.print(cmd.OutOrStdout(), listed.Fields[i])
	}
	return err
}

func (f *ttlFlags) update(cmd *cobra.Command, args []string) error {
	var change devcluster.Field
	switch {
	case f.kind == "" || args[0] == "":
		return usagef("name a property, and its kind with --collection-group")
	case f.enable == f.disable:
		return usagef("give either --enable-ttl or --disable-ttl")
	case cmd.Flags().Changed("expiration-offset") && (f.disable || f.offset == ""):
		return usagef("--expiration-offset takes a time such as 24h, and needs --enable-ttl")
	case f.enable:
		change.TTL = &devcluster.TTLConfig{Offset: f.offset}
	}
	emulator, path, err := f.fieldsOf(f.kind)
	if err != nil {
		return err
	}
	op, err := dial.Call[devcluster.Operation[devcluster.Field]](cmd.Context(), emulator, http.MethodPatch, path+"/"+url.PathEscape(args[0])+"?updateMask=ttlConfig", change)
	if err != nil {
		return err
	}
	return f.print(cmd.OutOrStdout(), op.Response)
}

func (f *ttlFlags) print(out io.Writer, field devcluster.Field) error {
	switch f.format {
	case "none":
		return nil
	case "json":
		return printJSON(out, field)
	}
	text, err := yaml.Marshal(field)
	if err == nil {
		_, err = fmt.Fprintf(out, "---\n%s", text)
	}
	return err
}
