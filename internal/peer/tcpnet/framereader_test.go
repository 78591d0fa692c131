package tcpnet

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFramesSurviveAnySplitOfTheStream(t *testing.T) {
	sizes := []int{0, 1, headerSize, 300, bufferSize - headerSize, bufferSize, bufferSize + 1, largestRead + bufferSize + 5}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var stream []byte
		var want, got [][]byte
		for i := range 8 {
			frame := bytes.Repeat([]byte{byte(i)}, sizes[random.IntN(len(sizes))])
			stream, want = append(appendHeader(stream, frame), frame...), append(want, frame)
		}
		frames := newFrameReader(func(frame []byte) { got = append(got, frame) })
		for len(stream) > 0 {
			n := copy(frames.room(), stream[:min(len(stream), 1+random.IntN(1<<random.IntN(20)))])
			if err := frames.filled(n); err != nil || n == 0 {
				t.Fatalf("seed %d: after %d bytes, got %v", seed, n, err)
			}
			stream = stream[n:]
		}
		if !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("seed %d: the %d frames that arrived are not the %d that were sent", seed, len(got), len(want))
		}
	}
}
