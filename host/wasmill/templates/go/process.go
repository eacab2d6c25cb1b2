package main

import "wasmill"

var lastSeen = wasmill.NewKeyedCell[int64]("last-seen")

// Silence reports each user who has made no payment for a while. Its fields are the step's config.
type Silence struct {
	AfterMillis int64 `json:"after_ms"`
}

func (s *Silence) Process(event wasmill.Event, timers *wasmill.Timers, _ *wasmill.Output) error {
	user, err := event.Key()
	if err != nil {
		return err
	}
	before, isKnown, err := lastSeen.Get(user)
	if err != nil {
		return err
	}
	seen := event.Timestamp()
	if isKnown {
		timers.Cancel(wasmill.EventTime, before+s.AfterMillis, user)
		seen = max(seen, before)
	}
	timers.Set(wasmill.EventTime, seen+s.AfterMillis, user)
	return lastSeen.Set(user, seen)
}

func (*Silence) OnTimer(timer wasmill.Timer, _ *wasmill.Timers, out *wasmill.Output) error {
	seen, _, err := lastSeen.Get(timer.Key)
	if err != nil {
		return err
	}
	out.Emit(map[string]any{"last_seen": seen})
	lastSeen.Clear(timer.Key)
	return nil
}

func init() { wasmill.ExportProcess(&Silence{}) }

func main() {}
