package flame

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

func stack(names ...string) (frames []Frame) {
	for _, name := range names {
		frames = append(frames, Frame{Name: name})
	}
	return frames
}

func TestStacksMergeWithTheHeaviestFirst(t *testing.T) {
	var g Graph
	g.Add(stack("main", "freed"), -5)
	if !g.Empty() {
		t.Error("a negative value counted")
	}
	g.Add(stack("main", "read"), 1)
	g.Add(stack("main", "write", "read"), 2)
	g.Add(stack("main", "write"), 4)
	g.Add(stack("overflow"), math.MaxInt64)
	want := drawing{
		Names:  []string{"all", "main", "write", "read"},
		Frames: [][4]int64{{0, 0, 0, 7}, {1, 1, 0, 7}, {2, 2, 0, 6}, {3, 3, 0, 2}, {2, 3, 0, 1}},
	}
	if got := g.draw(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAHugeProfileIsBounded(t *testing.T) {
	var g Graph
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		names := make([]string, random.IntN(30))
		for i := range names {
			names[i] = "pkg.function" + strconv.Itoa(random.IntN(500))
		}
		g.Add(stack(names...), 1+random.Int64N(100))
	}
	g.Add(stack(strings.Fields(strings.Repeat("recurse ", 10_000))...), 1000)
	g.Add(stack(strings.Repeat("long", 1<<20)), 1000)

	drawn := g.draw()
	var room [maxDepth + 1]int64 // what the latest frame at each depth has left for its callees
	for _, frame := range drawn.Frames {
		depth, value := frame[0], frame[3]
		room[depth] = value
		if depth > 0 {
			room[depth-1] -= value
			if room[depth-1] < 0 {
				t.Fatalf("%v sticks out of its caller", frame)
			}
		}
	}
	html, err := Tabs{&g}.HTML()
	if err != nil || len(drawn.Frames) != maxFrames || len(html) > 150<<10 || !strings.Contains(string(html), "left out") {
		t.Errorf("%d frames in %d bytes, %v", len(drawn.Frames), len(html), err)
	}
}
