package history

// Differences lists the keys on which two readings disagree. An absent entity is
// the same as none, and order does not matter, but a repeated entity does.
func Differences(a, b []Entity) []string {
	var keys []string
	unmatched := make(map[string]Entity, len(a))
	for _, e := range a {
		if _, repeated := unmatched[e.Key]; repeated {
			keys = append(keys, e.Key)
		} else if e.Exists() {
			unmatched[e.Key] = e
		}
	}
	for _, e := range b {
		if e.Exists() {
			if !e.Equal(unmatched[e.Key]) {
				keys = append(keys, e.Key)
			}
			delete(unmatched, e.Key)
		}
	}
	for _, e := range a {
		if _, left := unmatched[e.Key]; left {
			keys = append(keys, e.Key)
		}
	}
	return keys
}
