package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// exportName is the folder that an export makes in the directory that it is given.
const exportName = "datastore_export"

// filesBody asks Google's Firestore emulator for an import or an export. As in any of Google's JSON, a field has two names.
type filesBody struct {
	Database       string `json:"database"`
	Directory      string `json:"export_directory"`
	CamelDirectory string `json:"exportDirectory"`
}

// partition checks the request's database, whose name must be in the project of its URL.
func (b filesBody) partition(project string) (entity.Partition, error) {
	database, inProject := strings.CutPrefix(b.Database, "projects/"+project+"/databases/")
	if !inProject && b.Database != "" {
		return entity.Partition{}, dberr.Invalidf("database is %.200q; give projects/%.100s/databases/, and then its ID unless it is the default", b.Database, project)
	}
	return namedDatabase(project, database)
}

func namedDatabase(project, database string) (entity.Partition, error) {
	if database == "(default)" {
		database = ""
	}
	return entity.NewPartition(project, database, nil)
}

func (c *Cluster) filesRoute(self int) transport.HTTPRoute {
	verbs := map[string]func(context.Context, bulk.Cluster, entity.Partition, string) error{":export": c.serveExport, ":import": c.serveImport}
	return transport.JSONRoute(transport.Route{Name: "Emulator.files", Access: transport.Admin}, "POST /emulator/v1/projects/{target}",
		func(r *http.Request, b filesBody) (none struct{}, _ error) {
			target := r.PathValue("target")
			colon := max(strings.LastIndexByte(target, ':'), 0) // A project may hold one too.
			serve := verbs[target[colon:]]
			if serve == nil {
				return none, dberr.New(dberr.NotFound, "Not Found: POST %.200s; end it in :export or :import", r.URL.Path)
			}
			p, err := b.partition(target[:colon])
			if err != nil {
				return none, err
			}
			return none, c.calls.run(r.Context(), p.Project, func(ctx context.Context) error {
				n := c.Node(self)
				if n == nil {
					return errClosed
				}
				return serve(ctx, n.Service, p, cmp.Or(b.Directory, b.CamelDirectory))
			})
		})
}

func (c *Cluster) serveExport(ctx context.Context, from bulk.Cluster, p entity.Partition, dir string) error {
	w, err := c.config.Server.Files.Create("export_directory", dir, exportName, exportfile.Filter{})
	if err != nil {
		return err
	}
	return export(ctx, from, opsapi.Selection{Project: p.Project, Database: p.Database}, w)
}

func (c *Cluster) serveImport(ctx context.Context, to bulk.Cluster, p entity.Partition, path string) error {
	source, release, err := c.config.Server.Files.Open("export_directory", path)
	if err != nil {
		return err
	}
	_, err = (&bulk.Import{Project: p.Project, Database: p.Database}).Run(ctx, to, source.Entities())
	if err == nil && c.config.Fresh {
		err = c.CatchUp(ctx, p.Project)
	}
	return errors.Join(err, release())
}

func export(ctx context.Context, from bulk.Cluster, selected opsapi.Selection, w *exportfile.Writer) error {
	_, err := (&bulk.Export{Selection: selected}).Run(ctx, from, w.Write)
	if err == nil {
		_, err = w.Finish()
	}
	return errors.Join(err, w.Close())
}

// SeedSource returns what a start imports, which may be nothing, and the project that its keys move to.
// What the last run saved keeps its projects and databases.
func (c Config) SeedSource() (path, project string) {
	seed, seedErr := os.Stat(c.Seed)
	if saved, err := os.Stat(c.SaveDir); err != nil || seedErr != nil || !os.SameFile(seed, saved) {
		return c.Seed, c.SeedProject
	}
	last := filepath.Join(c.SaveDir, exportName)
	if _, err := os.Stat(last); !errors.Is(err, fs.ErrNotExist) {
		return last, ""
	}
	if others, err := os.ReadDir(c.SaveDir); err == nil && len(others) == 0 {
		return "", ""
	}
	return c.Seed, c.SeedProject
}

func (c *Cluster) seed(ctx context.Context) error {
	path, project := c.config.SeedSource()
	if path == "" {
		return nil
	}
	if _, err := bulk.Seed(ctx, c.Node(0).Service, path, project); err != nil {
		return fmt.Errorf("seed from %s: %w", path, err)
	}
	return nil
}

// SaveForNextStart exports every project to Config.SaveDir, if that is set, in place of the last such export.
// Only Close may follow: it lets no more calls in, so that none is acknowledged and then lost.
func (c *Cluster) SaveForNextStart(ctx context.Context) error {
	if c.config.SaveDir == "" {
		return nil
	}
	err := c.change(ctx, nil, func() error {
		c.calls.bar("")
		if err := c.reunite(); err != nil {
			return err
		}
		if err := c.converge(ctx); err != nil {
			return err
		}
		return replaceExport(ctx, c.Node(0).Service, filepath.Join(c.config.SaveDir, exportName))
	})
	if err != nil {
		return fmt.Errorf("export to %s: %w", c.config.SaveDir, err)
	}
	return nil
}

// replaceExport deletes the export in a folder only once a whole one has taken its place.
func replaceExport(ctx context.Context, from bulk.Cluster, folder string) error {
	scratch := folder + ".next"
	next := filepath.Join(scratch, filepath.Base(folder))
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	w, err := exportfile.Create(next, exportfile.Filter{})
	if err == nil {
		err = export(ctx, from, opsapi.Selection{}, w)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(scratch))
	}
	if err := os.Rename(folder, filepath.Join(scratch, "replaced")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(next, folder); err != nil {
		return err
	}
	return os.RemoveAll(scratch)
}
