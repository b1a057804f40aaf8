package message

import (
	"bytes"
	"math"
	"slices"
	"time"
)

// A GRPCCode is the value of a grpc-status field.
type GRPCCode uint8

// The gRPC status codes that the engine itself gives.
const (
	GRPCOK                GRPCCode = 0
	GRPCCanceled          GRPCCode = 1
	GRPCUnknown           GRPCCode = 2
	GRPCDeadlineExceeded  GRPCCode = 4
	GRPCNotFound          GRPCCode = 5
	GRPCPermissionDenied  GRPCCode = 7
	GRPCResourceExhausted GRPCCode = 8
	GRPCUnimplemented     GRPCCode = 12
	GRPCInternal          GRPCCode = 13
	GRPCUnavailable       GRPCCode = 14
	GRPCUnauthenticated   GRPCCode = 16

	// GRPCCodeCount sizes tables that are indexed by GRPCCode.
	GRPCCodeCount GRPCCode = 17
)

var grpcCodeNames = [GRPCCodeCount]string{
	"OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
	"PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE",
	"UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
}

// String is the code's name in the gRPC specification.
func (c GRPCCode) String() string { return grpcCodeNames[c] }

// IsServerError reports whether the code is gRPC's counterpart of a 5xx status.
func (c GRPCCode) IsServerError() bool {
	return c == GRPCUnknown || c == GRPCDeadlineExceeded || c >= GRPCUnimplemented && c < GRPCUnauthenticated
}

// GRPCCodeNames lists the names in the order of their codes.
func GRPCCodeNames() []string { return slices.Clone(grpcCodeNames[:]) }

// GRPCCodeOf finds the status among fields. A value that is no known code reads as UNKNOWN.
func GRPCCodeOf(fields []Field) (code GRPCCode, found bool) {
	f := Find(fields, GRPCStatus)
	if f == nil {
		return GRPCUnknown, false
	}
	if n, ok := ParseDecimal(f.Value); ok && n < int64(GRPCCodeCount) {
		return GRPCCode(n), true
	}
	return GRPCUnknown, true
}

// IsGRPC reports whether h has gRPC's content type. That of gRPC-Web does not count.
func (h *Head) IsGRPC() bool {
	const grpc = "application/grpc"
	f := Find(h.Fields, ContentType)
	if f == nil || len(f.Value) < len(grpc) || string(f.Value[:len(grpc)]) != grpc {
		return false
	}
	return len(f.Value) == len(grpc) || f.Value[len(grpc)] == '+' || f.Value[len(grpc)] == ';'
}

// GRPCSubtype returns the codec in a gRPC head's content type, such as "+json", or nothing.
func (h *Head) GRPCSubtype() []byte {
	f := Find(h.Fields, ContentType)
	if f == nil {
		return nil
	}
	mediaType, _, _ := bytes.Cut(f.Value, []byte(";"))
	subtype, ok := bytes.CutPrefix(TrimSpace(mediaType), []byte("application/grpc"))
	if !ok || !bytes.HasPrefix(subtype, []byte("+")) || !IsToken(subtype) {
		return nil
	}
	return subtype
}

// ParseGRPCTimeout reads a grpc-timeout value: up to eight digits and a unit.
func ParseGRPCTimeout(value []byte) (time.Duration, bool) {
	if len(value) < 2 || len(value) > 9 {
		return 0, false
	}
	n, ok := ParseDecimal(value[:len(value)-1])
	which := bytes.IndexByte([]byte("numSMH"), value[len(value)-1])
	if !ok || which < 0 {
		return 0, false
	}
	unit := [...]time.Duration{time.Nanosecond, time.Microsecond, time.Millisecond, time.Second, time.Minute, time.Hour}[which]
	const longest = math.MaxInt64 / 4 // leaves room to add a clock reading
	return min(time.Duration(n), longest/unit) * unit, true
}
