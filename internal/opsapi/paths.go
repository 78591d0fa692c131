// Package opsapi is the operator's API, below /kindred/v1: its paths, and the types
// that travel on them. Servers and clients both import it, and so need not know each other.
package opsapi

// The operator's questions. Check is a POST, since it is heavy; the rest are GETs.
const (
	// ClusterPath and LayoutPath are open to any token.
	ClusterPath = "/kindred/v1/cluster"
	LayoutPath  = "/kindred/v1/layout"
	StatusPath  = "/kindred/v1/status"
	// CaughtUpPath answers 200 if this node's replicas are fit for eventual reads, and otherwise 503.
	CaughtUpPath = "/kindred/v1/caught-up"
	// GroupPath takes the parameter key, a GQL literal that names its project.
	GroupPath = "/kindred/v1/group"
	// TopPath and WaitsPath take the parameter limit.
	TopPath   = "/kindred/v1/top"
	WaitsPath = "/kindred/v1/waits"
	// DatabasesPath lists the projects and databases that hold entities.
	DatabasesPath = "/kindred/v1/databases"
	CheckPath     = "/kindred/v1/check"
)

const (
	// IndexesPath is where composite indexes are listed with GET and declared with POST. DELETE takes an ID below it.
	IndexesPath = "/kindred/v1/indexes"
	// SuggestionsPath lists the indexes that queries have gone without.
	SuggestionsPath = IndexesPath + "/suggestions"
)

// SettingsPath is where the cluster's settings are read with GET and changed with PATCH.
const SettingsPath = "/kindred/v1/settings"

// LeavePath is where a node is drained or removed with POST, and its progress read with GET.
const LeavePath = "/kindred/v1/leave"

// TokensPath is where tokens are made with POST, listed with GET and, by name below it, revoked with DELETE.
const TokensPath = "/kindred/v1/tokens"

// RotatePath is where a token is rotated with POST, below its name.
const RotatePath = "/rotate"

// ControlsPath is where a node for development and tests has its controls.
const ControlsPath = "/kindred/v1/test/"

// The routes of imports, exports and backups are POSTs below Base. Those for entities are also below Base/projects/P, for a token that is limited to projects.
const (
	Base               = "/kindred/v1"
	LoadPath           = "/load"
	SnapshotPath       = "/snapshot"
	PinPath            = "/snapshot/hold"
	ScanPath           = "/snapshot/scan"
	RecordBackupPath   = "/backup/record"
	BeginRestorePath   = "/restore/begin"
	FinishRestorePath  = "/restore/finish"
	AbandonRestorePath = "/restore/abandon"
	// RestoreLoadPath and RestoreReservePath take the parameter backup, a Snapshot's Name.
	RestoreLoadPath    = "/restore/load"
	RestoreReservePath = "/restore/reserve"
)

// ProjectDatabasesPath is DatabasesPath for one project, which a token that is limited to projects may ask.
func ProjectDatabasesPath(project string) string { return Base + "/projects/" + project + "/databases" }

// ChangesPath is where a project's change feed is read with GET. Package feed has its parameters and its lines.
func ChangesPath(project string) string { return Base + "/projects/" + project + "/changes" }
