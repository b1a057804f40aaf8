package gateway

// The functions in convert_generated.go copy a Config between this package's types and their internal
// twins. Lists and maps of plain values stay shared; a gateway copies those when it fills in defaults.

func convertPointer[From, To any](in *From, convert func(*From, *To)) *To {
	if in == nil {
		return nil
	}
	out := new(To)
	convert(in, out)
	return out
}

func convertSlice[From, To any](in []From, convert func(*From, *To)) []To {
	if in == nil {
		return nil
	}
	out := make([]To, len(in))
	for i := range in {
		convert(&in[i], &out[i])
	}
	return out
}

func convertMap[From, To any](in map[string]From, convert func(*From, *To)) map[string]To {
	if in == nil {
		return nil
	}
	out := make(map[string]To, len(in))
	for name, value := range in {
		out[name] = *convertPointer(&value, convert)
	}
	return out
}

func convertString[From, To ~string](in *From, out *To) { *out = To(*in) }
