package baseline

import (
	"reflect"
	"testing"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
)

func at(function string, line int) callstack.Frame {
	return callstack.Frame{Function: function, File: "main.go", Line: line}
}

func TestFindingsMatchByKindAndFunction(t *testing.T) {
	before := &diagnose.Diagnosis{Limit: diagnose.LimitGC, Findings: []diagnose.Finding{
		{Kind: diagnose.SmallIO, Frame: at("main.read", 10), Cost: 0.75},
		{Kind: diagnose.Allocation, Frame: at("main.parse", 20), Cost: 0.25},
		{Kind: diagnose.Allocation, Frame: at("main.parse", 21), Cost: 0.25},
		{Kind: diagnose.Blocked, Frame: at("main.query", 30), Cost: 0.2},
		{Kind: diagnose.GC, Frame: at("main.parse", 20), Cost: 0.1},
		{Kind: diagnose.CPU, Frame: at("main.hash", 40), Cost: 0.01},
	}}
	after := &diagnose.Diagnosis{Findings: []diagnose.Finding{
		{Kind: diagnose.Allocation, Frame: at("main.read", 10), Cost: 0.4},
		{Kind: diagnose.GC, Cost: 0.3},
		{Kind: diagnose.Blocked, Frame: at("main.query", 35), Cost: 0.22},
		{Kind: diagnose.Allocation, Frame: at("main.parse", 25), Cost: 0.2},
		{Kind: diagnose.CPU, Frame: at("main.hash", 45), Cost: 0.03},
	}}
	want := &Change{File: "before.json", Limit: diagnose.LimitGC, Findings: []Finding{
		{Gone, diagnose.SmallIO, at("main.read", 10), 0.75, 0, 0, 0},
		{Shrunk, diagnose.Allocation, at("main.parse", 25), 0.5, 0.2, 0, 0},
		{New, diagnose.Allocation, at("main.read", 10), 0, 0.4, 0, 0},
		{Grown, diagnose.GC, callstack.Frame{}, 0.1, 0.3, 0, 0},
		{Same, diagnose.Blocked, at("main.query", 35), 0.2, 0.22, 0, 0},
		{Same, diagnose.CPU, at("main.hash", 45), 0.01, 0.03, 0, 0},
	}}
	if got := Compare("before.json", before, after); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAShareThatGrowsAsOthersGoIsTheSameForARequest(t *testing.T) {
	run := func(cpu, cost float64) *diagnose.Diagnosis {
		return &diagnose.Diagnosis{
			PerRequest: &diagnose.PerRequest{CPUMicroseconds: cpu},
			Findings:   []diagnose.Finding{{Kind: diagnose.Allocation, Frame: at("main.parse", 20), Share: 1, Cost: cost}},
		}
	}
	want := Finding{Same, diagnose.Allocation, at("main.parse", 20), 0.125, 0.5, 1, 1}
	if got := Compare("", run(8, 0.125), run(2, 0.5)).Findings[0]; got != want {
		t.Errorf("got %+v", got)
	}
}

func TestNoiseAndMissingEvidenceAreNoGain(t *testing.T) {
	run := func(cost, low, high float64) *diagnose.Diagnosis {
		level := diagnose.Level{Range: diagnose.Range{low, high}, Unit: "bytes a request"}
		return &diagnose.Diagnosis{Findings: []diagnose.Finding{{Kind: diagnose.Allocation, Frame: at("main.parse", 20), Cost: cost, Level: level}}}
	}
	blind := &diagnose.Diagnosis{NotJudged: []diagnose.Gap{{Kinds: []diagnose.Kind{diagnose.Allocation}}}}
	for name, c := range map[string]struct {
		before, after *diagnose.Diagnosis
		want          Trend
	}{
		"ranges that overlap": {run(0.6, 500, 3000), run(0.2, 100, 1500), Same},
		"ranges well apart":   {run(0.6, 2500, 3000), run(0.6, 1000, 1500), Shrunk},
		"the reverse":         {run(0.6, 1000, 1500), run(0.6, 2500, 3000), Grown},
		"a slight finding":    {run(0.08, 500, 3000), &diagnose.Diagnosis{}, Unclear},
		"not judged now":      {run(0.6, 500, 3000), blind, Unclear},
		"not judged before":   {blind, run(0.6, 500, 3000), Unclear},
		"idle now":            {run(0.6, 500, 3000), &diagnose.Diagnosis{Limit: diagnose.LimitIdle}, Unclear},
	} {
		if got := Compare("", c.before, c.after).Findings[0].Trend; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
