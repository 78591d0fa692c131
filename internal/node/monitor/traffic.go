package monitor

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/kindred-db/kindred/internal/opsapi"
)

// LatencyBounds are the upper bounds, in seconds, of the buckets that latencies are counted in.
var LatencyBounds = [...]float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}

// Traffic counts the requests that a node has answered. Counting takes no lock and allocates nothing.
type Traffic struct{ byMethod sync.Map }

type methodCounters struct {
	byCode    [codes.Unauthenticated + 1]atomic.Uint64
	byLatency [len(LatencyBounds) + 1]atomic.Uint64
	elapsed   atomic.Int64
}

// Count counts one request. The methods must be few.
func (t *Traffic) Count(method string, code codes.Code, elapsed time.Duration) {
	found, ok := t.byMethod.Load(method)
	if !ok {
		found, _ = t.byMethod.LoadOrStore(method, new(methodCounters))
	}
	c := found.(*methodCounters)
	if int(code) >= len(c.byCode) {
		code = codes.Unknown
	}
	bucket, _ := slices.BinarySearch(LatencyBounds[:], elapsed.Seconds())
	c.byCode[code].Add(1)
	c.byLatency[bucket].Add(1)
	c.elapsed.Add(int64(elapsed))
}

func (t *Traffic) read() map[string]opsapi.Requests {
	all := map[string]opsapi.Requests{}
	for method, found := range t.byMethod.Range {
		c := found.(*methodCounters)
		r := opsapi.Requests{ByCode: map[string]uint64{}, Seconds: time.Duration(c.elapsed.Load()).Seconds()}
		for code := range c.byCode {
			if n := c.byCode[code].Load(); n > 0 {
				r.ByCode[codes.Code(code).String()] = n
			}
		}
		for i := range c.byLatency {
			r.ByLatency = append(r.ByLatency, c.byLatency[i].Load())
		}
		all[method.(string)] = r
	}
	return all
}
