package kv

// row is a key, with its value in the spare capacity behind it. One allocation and
// one pointer make for fewer cache misses, and less for the collector to scan.
type row []byte

func newRow(key, value []byte) row {
	return append(append(make([]byte, 0, len(key)+len(value)), key...), value...)[:len(key)]
}

func (r row) key() []byte   { return r[:len(r):len(r)] }
func (r row) value() []byte { return r[len(r):cap(r)] }
