// Package vector measures how near two vectors are, and packs vectors for an index.
//
// An answer always comes from plain float64 arithmetic, in the order of the elements, so it is the
// same on every machine. A sketch, an eighth the size, serves only to rule vectors out.
package vector

import (
	"encoding/binary"
	"math"
	"slices"
)

// Measure is a way to tell how near two vectors are.
type Measure uint8

// The measures.
const (
	Euclidean Measure = iota
	Cosine
	DotProduct
)

// Rank turns a distance into a number that is lower for nearer vectors, and turns that number back.
func (m Measure) Rank(distance float64) float64 {
	if m == DotProduct {
		return 0 - distance // Negation would make a negative zero.
	}
	return distance
}

// Distance measures two vectors of one length. The cosine distance from a vector of zeros is NaN.
//
// Here and below, converting a product stops the compiler from fusing it with a sum, which only some processors would.
func (m Measure) Distance(a, b []float64) float64 {
	switch m {
	case DotProduct:
		return dot(a, b)
	case Cosine:
		return 1 - dot(a, b)/(norm(a)*norm(b))
	}
	sum := 0.0
	for i := range a {
		sum += float64((a[i] - b[i]) * (a[i] - b[i]))
	}
	return math.Sqrt(sum)
}

func dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += float64(a[i] * b[i])
	}
	return sum
}

func norm(v []float64) float64 { return math.Sqrt(dot(v, v)) }

// AppendPacked appends v with nothing lost: as float32s if they can hold it, as they can most embeddings.
func AppendPacked(b []byte, v []float64) []byte {
	wide := slices.ContainsFunc(v, func(x float64) bool { return float64(float32(x)) != x })
	for _, x := range v {
		if wide {
			b = binary.LittleEndian.AppendUint64(b, math.Float64bits(x))
		} else {
			b = binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(x)))
		}
	}
	return b
}

// Unpack fills v with what AppendPacked wrote, and reports whether that was a vector of its length.
func Unpack(v []float64, packed []byte) bool {
	switch len(packed) {
	case 8 * len(v):
		for i := range v {
			v[i] = math.Float64frombits(binary.LittleEndian.Uint64(packed[8*i:]))
		}
	case 4 * len(v):
		for i := range v {
			v[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(packed[4*i:])))
		}
	default:
		return false
	}
	return true
}
