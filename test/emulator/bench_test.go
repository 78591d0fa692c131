package emulator_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
)

var storages = map[string]string{"memory": "--no-store-on-disk", "disk": "--store-on-disk"}

// BenchmarkStartToFirstCommit times a new process, from exec to the answer to a put.
func BenchmarkStartToFirstCommit(b *testing.B) {
	for name, flag := range storages {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p := newUser(b).emulator(flag)
				must(b, put(b, p.client("p"), "a"))
				b.StopTimer()
				p.kill()
				b.StartTimer()
			}
		})
	}
}

// BenchmarkReset times POST /reset of a hundred entities, each in its own group.
func BenchmarkReset(b *testing.B) {
	names := make([]string, 100)
	for i := range names {
		names[i] = fmt.Sprint(i)
	}
	for name, flag := range storages {
		b.Run(name, func(b *testing.B) {
			p := newUser(b).emulator(flag)
			client := p.client("p")
			for b.Loop() {
				b.StopTimer()
				must(b, put(b, client, names...))
				b.StartTimer()
				p.want("POST /reset", "", 200, "Resetting")
			}
		})
	}
}

// BenchmarkIdleMemory reports the resident size of an emulator that has rested for a second after a commit.
func BenchmarkIdleMemory(b *testing.B) {
	for name, flag := range storages {
		b.Run(name, func(b *testing.B) {
			p := newUser(b).emulator(flag)
			must(b, put(b, p.client("p"), "a"))
			time.Sleep(time.Second)
			var mib float64
			for b.Loop() {
				mib = p.mebibytes("VmRSS")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(mib, "MiB")
		})
	}
}

// BenchmarkMemoryOfIndexedStrings reports the peak size of an emulator in memory that takes 100 MB of them, in entities of 1 kB.
func BenchmarkMemoryOfIndexedStrings(b *testing.B) {
	const entities, batch, entityBytes = 100_000, 500, 1000
	for _, size := range []int{1000, 100} {
		b.Run(fmt.Sprint(size, " bytes each"), func(b *testing.B) {
			var mib float64
			for b.Loop() {
				p := newUser(b).emulator("--no-store-on-disk")
				client, keys := p.client("p"), slices.Repeat([]*datastore.Key{datastore.IncompleteKey("Text", nil)}, batch)
				for range entities / batch {
					_, err := client.PutMulti(b.Context(), keys, randomTexts(batch, entityBytes/size, size))
					must(b, err)
				}
				mib = p.mebibytes("VmHWM")
				p.kill()
			}
			b.ReportMetric(mib, "MiB")
		})
	}
}

func randomTexts(entities, properties, size int) []datastore.PropertyList {
	all := make([]datastore.PropertyList, entities)
	for i := range all {
		for n := range properties {
			all[i] = append(all[i], datastore.Property{Name: fmt.Sprint("text", n), Value: strings.Repeat(rand.Text(), size)[:size]})
		}
	}
	return all
}

// mebibytes reads one of the sizes that Linux keeps of a process.
func (p *process) mebibytes(name string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		p.Skip("it needs Linux's /proc:", err)
	}
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	must(p, err)
	return kib / 1024
}
