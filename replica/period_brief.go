//go:build briefhistory

package replica

import "time"

// Period is short in the benchmark's build, so that a run pays for collecting what it writes. No other build can use its data.
const Period = time.Second
