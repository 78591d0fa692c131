package emulator_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"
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
			var kib float64
			for b.Loop() {
				status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
				if err != nil {
					b.Skip("it needs Linux's /proc:", err)
				}
				kib, err = strconv.ParseFloat(string(resident.FindSubmatch(status)[1]), 64)
				must(b, err)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(kib/1024, "MiB")
		})
	}
}

var resident = regexp.MustCompile(`VmRSS:\s*(\d+)`)
