package wasmill

import "math"

// Domain says by which clock a timer goes.
type Domain uint8

const (
	// EventTime goes by the records' timestamps, so a replay fires its timers at the same places.
	EventTime Domain = iota
	// WallTime goes by the host's clock.
	WallTime
)

// Timer is one that has fallen due.
type Timer struct {
	Key string
	// At is the time that it was set for, in epoch milliseconds.
	At     int64
	Domain Domain
}

// Timers sets and cancels a step's timers, which are kept as its state is. Times are epoch milliseconds.
type Timers struct {
	clocks [2]int64
	// Of those in event time that this call has set.
	earliest int64
}

func timersAt(event, wall int64) *Timers { return &Timers{[2]int64{event, wall}, math.MaxInt64} }

// Now gives the step's event time, or the host's clock.
func (t *Timers) Now(domain Domain) int64 { return t.clocks[domain] }

// Set sets a timer. Setting the same one again changes nothing.
func (t *Timers) Set(domain Domain, at int64, key string) {
	if domain == EventTime {
		t.earliest = min(t.earliest, at)
	}
	hostSetTimer(domain, at, key)
}

// Cancel cancels a timer, if it is set.
func (t *Timers) Cancel(domain Domain, at int64, key string) { hostCancelTimer(domain, at, key) }
