package gateway_test

import (
	"testing"

	"golang.org/x/net/http2"
)

func TestUnannouncedTrailersArriveBesideOtherRequests(t *testing.T) {
	for name, late := range map[string]bool{"with the body": false, "late": true} {
		t.Run(name, func(t *testing.T) {
			s := h2Setup(t)
			b := s.Scripted()
			g := s.Before(b)
			client := g.DialFrames()
			client.Request(1, true, "GET", "/other")
			b.AcceptFrames().Expect(http2.FrameHeaders, ":path: /other")

			client.Request(3, false, "POST", "/", "content-length: 2")
			client.Data(3, false, "ab")
			if !late {
				client.Headers(3, true, "x-sum: 1")
			}
			alone := b.AcceptFrames()
			alone.Expect(http2.FrameHeaders, ":method: POST")
			if late {
				client.Headers(3, true, "x-sum: 1")
			}
			for {
				frame, err := alone.Next()
				if err != nil || frame.End && !frame.Has("x-sum: 1") {
					t.Fatalf("the request ended with %v, %v", frame, err)
				}
				if frame.End {
					return
				}
			}
		})
	}
}
