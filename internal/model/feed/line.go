package feed

// Line is what a consumer gets at once: the changes of one time. Commits that share a time share a line.
// Its position follows its changes.
type Line struct {
	Position
	Changes []Change
}

// More reports whether later lines have more of this one's time, so that a copy of the data is not yet whole.
func (l Line) More() bool { return !l.Whole() }

// Framer cuts pages into lines. Where a page ends has no effect on where a line does.
type Framer struct {
	// Limit is the size past which a time's changes go on in another line.
	Limit int

	open []Change
	size int
}

// Frame returns the lines that a page completes, and then one with no changes if that moves the position further.
// Their positions are like the one given, but for their points.
func (f *Framer) Frame(page Page, like Position) (lines []Line) {
	end := func(at Point) {
		like.Point = at
		lines = append(lines, Line{like, f.open})
		f.open, f.size = nil, 0
	}
	for _, c := range page.Changes {
		if n := len(f.open); n > 0 && f.open[0].At != c.At {
			end(EndOf(f.open[0].At))
		} else if n > 0 && f.size+c.Size() > f.Limit {
			end(f.open[n-1].Point)
		}
		f.open, f.size = append(f.open, c), f.size+c.Size()
	}
	if len(f.open) > 0 && f.open[0].At <= page.Through.Settled() {
		end(EndOf(f.open[0].At))
	}
	if len(f.open) == 0 && page.Through.Whole() && (len(lines) == 0 || like.Point != page.Through) {
		end(page.Through)
	}
	return lines
}
