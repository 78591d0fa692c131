//go:build !briefhistory

package replica

import "time"

// Period is how much history is collected at once. It is part of the stored format.
const Period = 10 * time.Minute
