package conn

import "github.com/fullbore-go/fullbore/internal/engine/wire/h2"

var (
	errH2Idle     = &h2.Error{Code: h2.ProtocolError, Reason: "a frame is for a stream that was never begun"}
	errH2Ended    = &h2.Error{Code: h2.StreamClosed, Reason: "a frame follows the end of its stream"}
	errH2Overflow = &h2.Error{Code: h2.FlowControlError, Reason: "a window grew beyond 2 GiB"}
)

// read handles the whole frames in p.
func (c *h2Conn) read(p []byte) (used, frames int) {
	if c.sock.Queued() > c.backlogLimit {
		c.side.onError(errH2Backlog)
	}
	for !c.closed {
		f, n, err := c.reader.Next(p[used:])
		used += n
		if f != nil {
			frames++
			switch f.Type {
			case h2.Headers:
				err = c.onHeaders(f)
			case h2.Data, h2.RSTStream, h2.WindowUpdate:
				err = c.onStreamFrame(f)
			default:
				err = c.onControlFrame(f)
			}
		}
		if err != nil && !c.closed {
			c.side.onError(err)
		}
		if f == nil {
			break
		}
	}
	c.sendWaiting()
	return used, frames
}

func (c *h2Conn) onControlFrame(f *h2.Frame) *h2.Error {
	switch f.Type {
	case h2.Settings:
		if err := c.onSettings(f); err != nil {
			return err
		}
	case h2.Ping:
		if f.Ack() {
			c.side.onPingAck()
		} else {
			c.writePing([8]byte(f.Payload), true)
		}
	case h2.GoAway:
		c.side.onGoAway(f)
	case h2.Priority:
		if f.Broken != nil {
			s := c.streams.find(f.Stream)
			if s == nil {
				return f.Broken // an idle stream may not be reset
			}
			c.side.onStreamError(s, f.Broken)
		}
	}
	return c.chargeControl(1)
}

func (c *h2Conn) chargeControl(n int64) *h2.Error {
	allowed := c.control.spend(n, c.loop.Now(), h2ControlBurst, h2ControlPerSecond)
	if !allowed {
		return errH2Control
	}
	return nil
}

// idle reports whether a stream was never begun. With no push, only clients begin any.
func (c *h2Conn) idle(id uint32) bool { return id > c.lastID || id%2 == 0 }

func (c *h2Conn) onHeaders(f *h2.Frame) *h2.Error {
	c.messageFrames++
	block := &c.shared.block
	if err := block.Decode(&c.decoder, f.Payload); err != nil {
		return err
	}
	if block.Size() > h2BombFloor+h2BombRatio*len(f.Payload) {
		if err := c.chargeControl(h2BombCost); err != nil {
			return &h2.Error{Code: h2.EnhanceYourCalm, Reason: "header blocks expand too far"}
		}
	}
	switch s := c.streams.find(f.Stream); {
	case s != nil && f.Broken != nil:
		c.side.onStreamError(s, f.Broken)
	case s != nil && s.gotEnd():
		c.side.onStreamError(s, errH2Ended)
	case s != nil && s.gotHead():
		s.onTrailers(f)
	default:
		if s != nil {
			c.streams.prefetchAfter(f.Stream)
		}
		c.side.onHead(s, f)
	}
	return nil
}

func (c *h2Conn) onStreamFrame(f *h2.Frame) *h2.Error {
	s := c.streams.find(f.Stream)
	if s == nil && f.Stream != 0 && c.idle(f.Stream) {
		return errH2Idle
	}
	switch {
	case f.Type == h2.Data:
		return c.onData(s, f)
	case f.Type == h2.WindowUpdate:
		return c.onWindowUpdate(s, f)
	case s == nil:
		return c.chargeLate()
	}
	c.side.onReset(s, f.Code)
	return nil
}

// chargeLate counts a WINDOW_UPDATE, or a RST_STREAM that crossed its stream's end. An honest peer
// sends them in proportion to what it was sent, but maybe much later and all at once.
func (c *h2Conn) chargeLate() *h2.Error {
	if c.updatesOwed > 0 {
		c.updatesOwed--
		return nil
	}
	return c.chargeControl(1)
}

func (c *h2Conn) onData(s *h2Stream, f *h2.Frame) *h2.Error {
	c.messageFrames++
	c.received += f.Length
	if c.received >= h2ConnWindow/2 {
		c.writeWindowUpdate(0, c.received)
		c.received = 0
	}
	empty := len(f.Payload) == 0 && !f.EndsStream()
	if s != nil {
		s.onData(f)
	} else {
		c.side.onStrayData(f.Stream)
	}
	if empty {
		return c.chargeControl(1)
	}
	return nil
}

func (c *h2Conn) onWindowUpdate(s *h2Stream, f *h2.Frame) *h2.Error {
	switch {
	case f.Stream == 0:
		before := c.sendWindow
		c.sendWindow += int64(f.Number)
		if c.sendWindow > h2.MaxWindow {
			return errH2Overflow
		}
		c.side.onWindowGrown(before)
	case s == nil:
	case f.Broken != nil:
		c.side.onStreamError(s, f.Broken)
	default:
		inRange := s.onCredit(int64(f.Number))
		if !inRange {
			c.side.onStreamError(s, errH2Overflow)
		}
	}
	return c.chargeLate()
}

func (c *h2Conn) onSettings(f *h2.Frame) *h2.Error {
	if f.Ack() {
		return nil
	}
	before := c.initialWindow
	for setting := range f.Settings() {
		switch setting.ID {
		case h2.HeaderTableSize:
			c.encoder.SetTableSize(setting.Value)
		case h2.InitialWindowSize:
			c.initialWindow = int64(setting.Value)
		default:
			c.side.onSetting(setting)
		}
	}
	c.sock.Commit(h2.AppendSettingsAck(c.sock.Reserve(h2.HeaderLen)))
	if c.initialWindow != before {
		for _, s := range c.streams.all() {
			inRange := s.addSendWindow(c.initialWindow - before)
			if !inRange {
				return errH2Overflow
			}
		}
	}
	return nil
}
