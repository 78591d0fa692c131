package main

import (
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
)

// vectorData is vectors of one dimension. Each one's category is its position, modulo categories.
type vectorData struct {
	name    string
	vectors [][]float32
}

func (d vectorData) dimension() int { return len(d.vectors[0]) }

func randomVectors(count, dimension int) vectorData {
	random, elements := rand.New(rand.NewPCG(1, 0)), make([]float32, count*dimension)
	for i := range elements {
		elements[i] = float32(random.NormFloat64())
	}
	return vectorData{"random vectors", slices.Collect(slices.Chunk(elements, dimension))}
}

func readMNIST(path string) (data vectorData, err error) {
	file, err := os.Open(path)
	if err != nil {
		return data, err
	}
	defer file.Close()
	images, err := gzip.NewReader(file)
	if err != nil {
		return data, fmt.Errorf("%s: %w", path, err)
	}
	const imagesMagic = 2051
	var header struct{ Magic, Count, Rows, Columns uint32 }
	if err := binary.Read(images, binary.BigEndian, &header); err != nil || header.Magic != imagesMagic || header.Rows*header.Columns == 0 {
		return data, fmt.Errorf("%s is not a file of MNIST's images", path)
	}
	pixels, err := io.ReadAll(images)
	elements := make([]float32, len(pixels))
	for i, pixel := range pixels {
		elements[i] = float32(pixel)
	}
	return vectorData{"MNIST images", slices.Collect(slices.Chunk(elements, int(header.Rows*header.Columns)))}, err
}
