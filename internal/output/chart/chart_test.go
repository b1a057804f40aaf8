package chart

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

func plain(value float64) string { return fmt.Sprintf("%.4g", value) }

func TestTicksAreRound(t *testing.T) {
	for _, c := range []struct {
		scale  Scale
		values []float64
		want   string
	}{
		{Linear, []float64{410, 870}, "0 200 400 600 800 1000"},
		{Linear, []float64{-0.12, 0.3}, "-0.2 -0.1 0 0.1 0.2 0.3"},
		{Linear, []float64{0}, "0 0.2 0.4 0.6 0.8 1"},
		{Seconds, []float64{3600}, "0 900 1800 2700 3600"},
		{LogIfWide, []float64{0.4, 90}, "0.1 1 10 100"},
		{LogIfWide, []float64{4, 9}, "0 2 4 6 8 10"},
		{Ratio, []float64{0.95, 1.3}, "0.9 1 1.1 1.2 1.3"},
		{Ratio, []float64{0.01, 98}, "0.01 0.1 1 10 100"},
		{Ratio, []float64{90, 110}, "0.1 1 10 100 1000"},
	} {
		var got []string
		for _, tick := range (Axis{Scale: c.scale, Format: plain}).fit(c.values, true).ticks {
			got = append(got, tick.Text)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%v: got %v, want %s", c.values, got, c.want)
		}
	}
}

func TestEveryValueLiesInsideThePlot(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		values := []float64{math.Exp(8 * random.NormFloat64()), math.Exp(8*random.NormFloat64()) * float64(random.IntN(4)-1)}
		r := Axis{Scale: Scale(random.IntN(3)), Format: plain}.fit(values, random.IntN(2) == 0)
		for _, value := range values {
			if at := r.position(value); !(at > -1e-6 && at < 100+1e-6) || len(r.ticks) < 2 || len(r.ticks) > 8 {
				t.Fatalf("%v: %v lies at %v among %d ticks", values, value, at, len(r.ticks))
			}
		}
	}
}

func TestLinesDrawGapsAndBands(t *testing.T) {
	axis := Axis{Format: plain}
	html, err := Lines{X: axis, Y: axis, Series: []Series{{Name: "<b>", Points: []Point{
		{X: 0, Y: 5, Low: 4, High: 6}, {X: 5, Y: 9, Low: 8, High: 10}, {X: 10, Y: 0, AfterGap: true},
	}}}}.HTML()
	for _, want := range []string{
		`d="M0.00,50.00 50.00,10.00M100.00,100.00"`, `d="M0.00,40.00 50.00,0.00 50.00,20.00 0.00,60.00Z"`, "&lt;b&gt;",
	} {
		if err != nil || !strings.Contains(string(html), want) {
			t.Fatalf("%v: no %s in\n%s", err, want, html)
		}
	}
}
