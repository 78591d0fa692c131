// Package deploy tests the files of deploy/, and the docs' commands for them, with the programs that read them.
// Most of its tests need those programs and Linux: scripts/deploy-test fetches them, and gives -tools.
package deploy
