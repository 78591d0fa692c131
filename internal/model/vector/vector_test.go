package vector

import (
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/viterin/vek"
)

var measures = []Measure{Euclidean, Cosine, DotProduct}

func TestDistances(t *testing.T) {
	a, b := []float64{3, 4}, []float64{0, 8}
	for m, want := range []float64{Euclidean: 5, Cosine: 1 - 32.0/40, DotProduct: 32} {
		if got := Measure(m).Distance(a, b); math.Abs(got-want) > 1e-15 {
			t.Errorf("measure %d gives %v, want %v", m, got, want)
		}
	}
}

func TestStoredForms(t *testing.T) {
	for _, c := range []struct {
		got  []byte
		want string
	}{
		{AppendPacked(nil, []float64{1, -2}), "0000803f000000c0"},
		{AppendPacked(nil, []float64{0.1}), "9a9999999999b93f"},
		{AppendSketch(nil, []float64{3, -4}), "0000000000001440010dd03be6127e3f0810813b0000005e820000"},
	} {
		if got := hex.EncodeToString(c.got); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func gaussian(random *rand.Rand, dimension int) []float64 {
	v := make([]float64, dimension)
	for i := range v {
		v[i] = random.NormFloat64()
	}
	return v
}

// awkward returns a vector of some shape and size, often very like another.
func awkward(random *rand.Rand, like []float64) []float64 {
	v, shape := gaussian(random, len(like)), random.IntN(7)
	scale := math.Pow(10, []float64{0, 0, 0, 0, 3, -8, 40, -40, 99, -99, 160, -160, 308, -320}[random.IntN(14)])
	for i, x := range v {
		v[i] = []float64{x * scale, like[i], like[i] * -scale, like[i] * (1 + x*1e-7), math.Pow(x, 15), (1000 + x) * scale, math.Trunc(x / 2)}[shape]
	}
	return v
}

func TestASketchNeverRulesOutWhatIsNearer(t *testing.T) {
	accelerated := vek.Info().Acceleration
	defer vek.SetAcceleration(accelerated)
	random := rand.New(rand.NewPCG(1, 0))
	for i := range 10000 {
		vek.SetAcceleration(accelerated && i%2 == 0)
		dimension := []int{1, 2, 3, 4, 5, 7, 31, 33, 100, 1 + random.IntN(2048)}[random.IntN(10)]
		target := awkward(random, gaussian(random, dimension))
		v := awkward(random, target)
		for _, m := range measures {
			if least, rank := NewScreen(m, target).LeastRank(AppendSketch(nil, v)), m.Rank(m.Distance(target, v)); least > rank || math.IsNaN(least) {
				t.Fatalf("measure %d: the sketch says at least %v, and the rank is %v\n%v\n%v", m, least, rank, target, v)
			}
		}
		unpacked := make([]float64, dimension)
		if !Unpack(unpacked, AppendPacked(nil, v)) || !slices.EqualFunc(unpacked, v, func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }) {
			t.Fatalf("%v unpacks as %v", v, unpacked)
		}
	}
}

func TestASketchIsClose(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for range 100 {
		target, v := gaussian(random, 768), gaussian(random, 768)
		if gap := Cosine.Distance(target, v) - NewScreen(Cosine, target).LeastRank(AppendSketch(nil, v)); gap > 0.015 {
			t.Fatalf("the bound is %v below the distance", gap)
		}
	}
}

func BenchmarkLeastRank(b *testing.B) {
	random := rand.New(rand.NewPCG(3, 0))
	screen, sketch := NewScreen(Euclidean, gaussian(random, 768)), AppendSketch(nil, gaussian(random, 768))
	for b.Loop() {
		screen.LeastRank(sketch)
	}
}
