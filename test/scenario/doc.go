// Package scenario holds only tests: scripted stories of a simulated cluster.
// Each walks into one way in which a simpler protocol would fail, where seeded
// runs would get there only by luck.
package scenario
