package config

import (
	"maps"
	"slices"
)

// The functions in fill_generated.go use these to copy a container before they fill in its items.

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	clone := *p
	return &clone
}

func filledPointer[T any](p *T, fill func(*T)) *T {
	clone := clonePointer(p)
	if clone != nil {
		fill(clone)
	}
	return clone
}

func filledSlice[T any](items []T, fill func(*T)) []T {
	clone := slices.Clone(items)
	for i := range clone {
		fill(&clone[i])
	}
	return clone
}

func filledMap[T any](items map[string]T, fill func(*T)) map[string]T {
	clone := maps.Clone(items)
	var item T // outside the loop, so that it is allocated once
	for name := range items {
		item = items[name]
		fill(&item)
		clone[name] = item
	}
	return clone
}
