"""Times the searches on standard input with FAISS's flat index. Each category has an index of its own."""

import json
import sys
import time

import faiss
import numpy

path, categories, neighbours = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
searches = json.load(sys.stdin)
dimension = len(searches[0]["Target"])
vectors = numpy.fromfile(path, dtype="float32").reshape(-1, dimension)
print("  FAISS", faiss.__version__, faiss.get_compile_options(), file=sys.stderr)

indexes = {}
for category in range(-1, categories):
    ids = numpy.arange(len(vectors)) if category < 0 else numpy.arange(category, len(vectors), categories)
    index = faiss.IndexFlatL2(dimension)
    index.add(vectors[ids])
    indexes[category] = index, ids

results = []
for search in searches:
    index, ids = indexes[search["Category"]]
    target = numpy.array([search["Target"]], dtype="float32")
    started = time.perf_counter_ns()
    _, positions = index.search(target, neighbours)
    results.append({"Took": time.perf_counter_ns() - started, "IDs": ids[positions[0]].tolist()})
json.dump(results, sys.stdout)
