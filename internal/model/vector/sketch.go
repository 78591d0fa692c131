package vector

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/viterin/vek/vek32"
	"golang.org/x/sys/cpu"
)

// A sketch has a vector's norm, and its direction to about a byte's precision in each element:
//
//	norm    float64, or zero if the sketch says nothing
//	step    float32: what one in a code's top byte stands for
//	square  float32: the squared norm of the direction as coded
//	error   float32: how far that lies from the true direction
//	codes   three zeros, and a byte for each element, up to a multiple of four elements
//
// The library has vector instructions for int32s, and none for bytes. So the codes overlap: an element's
// is the little-endian int32 that ends in its own byte. The three bytes below belong to earlier elements,
// and its own is chosen with them in mind, so they cost no precision.
const (
	headerSize = 8 + 3*4
	codeSize   = 4
	topByte    = 1 << 24
	// maxCode leaves room in a signed byte for the bytes below.
	maxCode = 126
)

// SketchSize returns the size of the sketch of a vector with so many elements.
func SketchSize(dimension int) int { return headerSize + codeSize - 1 + padded(dimension) }

func padded(dimension int) int { return (dimension + codeSize - 1) / codeSize * codeSize }

// ordinary reports whether sums of squares can neither overflow nor lose precision near zero, at such a norm.
func ordinary(norm float64) bool { return norm > 1e-100 && norm < 1e100 }

// AppendSketch appends v's sketch.
func AppendSketch(b []byte, v []float64) []byte {
	b = append(b, make([]byte, SketchSize(len(v)))...)
	sketch, length := b[len(b)-SketchSize(len(v)):], norm(v)
	if !ordinary(length) {
		return b
	}
	step := float64(float32(max(slices.Max(v), -slices.Min(v)) / length / maxCode))
	var square, errorSquare float64
	for i, x := range v {
		code := sketch[headerSize+i:][:codeSize]
		below := float64(binary.LittleEndian.Uint32(code)) / topByte
		own := math.Round(x/length/step - below)
		code[codeSize-1] = byte(int8(own))
		coded := float64((own + below) * step)
		square += float64(coded * coded)
		errorSquare += float64((coded - x/length) * (coded - x/length))
	}
	binary.LittleEndian.PutUint64(sketch, math.Float64bits(length))
	for i, x := range [...]float64{step, square, math.Sqrt(errorSquare)} {
		binary.LittleEndian.PutUint32(sketch[8+4*i:], math.Float32bits(float32(x)))
	}
	return b
}

// Screen tells from sketches how near their vectors can be to one target. It serves one task at a time.
type Screen struct {
	measure Measure
	norm    float64
	// direction is the target's, in the order in which codes are read: every fourth element, four times over.
	direction []float32
	codes     []int32
	coded     []float32
	// rounding is at least the relative error of a float32 dot product of this length, summed in any order.
	rounding float64
}

// NewScreen returns a screen for the sketches of vectors as long as target.
func NewScreen(m Measure, target []float64) *Screen {
	n := padded(len(target))
	s := &Screen{
		measure: m, norm: norm(target), rounding: float64(n+16) / (1 << 23),
		direction: make([]float32, n), codes: make([]int32, n), coded: make([]float32, n),
	}
	for i, x := range target {
		s.direction[i%codeSize*n/codeSize+i/codeSize] = float32(x / s.norm)
	}
	return s
}

// LeastRank returns a number at or below the Rank of the Distance to a sketch's vector, unless that is NaN.
func (s *Screen) LeastRank(sketch []byte) float64 {
	if len(sketch) != SketchSize(len(s.codes)) || !ordinary(s.norm) || cpu.IsBigEndian {
		return math.Inf(-1)
	}
	length := math.Float64frombits(binary.LittleEndian.Uint64(sketch))
	if length == 0 {
		return math.Inf(-1)
	}
	// slack is far above the relative error of Distance itself.
	const slack = 1e-9
	cosine := s.greatestCosine(sketch) + slack
	switch s.measure {
	case Cosine:
		return 1 - cosine
	case DotProduct:
		return -s.norm * length * cosine
	}
	return math.Sqrt(max(0, (s.norm*s.norm+length*length)*(1-slack)-2*s.norm*length*cosine))
}

// greatestCosine bounds the cosine of the angle between the target and a sketch's vector.
func (s *Screen) greatestCosine(sketch []byte) float64 {
	field := func(i int) float64 { return float64(math.Float32frombits(binary.LittleEndian.Uint32(sketch[8+4*i:]))) }
	step, square, codingError := field(0), field(1), field(2)+s.rounding

	n := len(s.codes)
	words := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s.codes))), n*codeSize)
	for offset := range codeSize {
		copy(words[offset*n:][:n], sketch[headerSize+offset:])
	}
	product := float64(vek32.Dot(vek32.FromInt32_Into(s.coded, s.codes), s.direction))*step/topByte + s.rounding

	// Cauchy's inequality is the tighter for vectors far apart, and the triangle's, on the chord between the directions, for near ones.
	chord := max(0, math.Sqrt(max(0, 1+square-2*product-s.rounding))-codingError)
	return min(product+codingError, 1-chord*chord/2)
}
