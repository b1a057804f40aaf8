package h2

import (
	"encoding/binary"
	"iter"
)

// A SettingID names a parameter of a connection.
type SettingID uint16

// The settings of RFC 9113 §6.5.2.
const (
	HeaderTableSize SettingID = iota + 1
	EnablePush
	MaxConcurrentStreams
	InitialWindowSize
	MaxFrameSize
	MaxHeaderListSize
)

const settingLen = 6

// A Setting is one parameter with its value.
type Setting struct {
	ID    SettingID
	Value uint32
}

// AppendSettings appends a SETTINGS frame.
func AppendSettings(dst []byte, settings ...Setting) []byte {
	dst = appendHeader(dst, settingLen*len(settings), Settings, 0, 0)
	for _, s := range settings {
		dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(dst, uint16(s.ID)), s.Value)
	}
	return dst
}

// AppendSettingsAck appends the answer to a SETTINGS frame.
func AppendSettingsAck(dst []byte) []byte { return appendHeader(dst, 0, Settings, flagAck, 0) }

// Settings yields the parameters of a SETTINGS frame, in order.
func (f *Frame) Settings() iter.Seq[Setting] {
	return func(yield func(Setting) bool) {
		for p := f.Payload; len(p) >= settingLen; p = p[settingLen:] {
			if !yield(Setting{SettingID(binary.BigEndian.Uint16(p)), binary.BigEndian.Uint32(p[2:])}) {
				return
			}
		}
	}
}

func (f *Frame) checkSettings() *Error {
	switch {
	case f.Length%settingLen != 0 || f.Ack() && f.Length > 0:
		return errLength
	case f.Length > maxSettings*settingLen:
		return &Error{EnhanceYourCalm, "too many settings in one frame"}
	}
	for s := range f.Settings() {
		switch {
		case s.ID == EnablePush && s.Value > 1:
			return &Error{ProtocolError, "SETTINGS_ENABLE_PUSH is neither 0 nor 1"}
		case s.ID == InitialWindowSize && s.Value > MaxWindow:
			return &Error{FlowControlError, "SETTINGS_INITIAL_WINDOW_SIZE is too large"}
		case s.ID == MaxFrameSize && (s.Value < MaxPayload || s.Value >= 1<<24):
			return &Error{ProtocolError, "SETTINGS_MAX_FRAME_SIZE is out of range"}
		}
	}
	return nil
}
