// This is tests/plugins/probe, in Go.
package main

import (
	"encoding/json"
	"errors"
	"iter"
	"strconv"
	"strings"

	"wasmill"
)

var (
	blocked = wasmill.NewMap[[]int64]("blocked-until")
	calls   = wasmill.NewCell[int]("calls")
	visits  = wasmill.NewKeyedCell[int]("visits")
	pages   = wasmill.NewKeyedMap[int64]("pages")
	rules   = wasmill.NewTable[[]wasmill.Decimal]("rules")
	hoard   []byte
)

type Probe struct {
	Greeting string `json:"greeting"`
}

func (p *Probe) CheckConfig() error {
	if p.Greeting == "" {
		return errors.New("it needs a greeting")
	}
	return nil
}

func (*Probe) DeclaredFields() []string { return []string{"/0", "/1", "/2/a", "/3"} }

func (*Probe) StateVersion() uint32 { return 2 }

func (p *Probe) Migrations() []wasmill.Migration {
	if p.Greeting == "slip" {
		return []wasmill.Migration{wasmill.Up(1, func(at int64) (int64, error) { return at, nil })}
	}
	return []wasmill.Migration{
		wasmill.Up(1, func(at int64) ([]int64, error) { return []int64{at}, nil }).Of(blocked),
		wasmill.Down(1, func(all []int64) (int64, error) { return all[0], nil }).Of(blocked),
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func found[V any](value V, _ bool, err error) V {
	check(err)
	return value
}

func all[V any](entries iter.Seq2[wasmill.Entry[V], error]) (keys []string, last V) {
	for entry, err := range entries {
		check(err)
		keys, last = append(keys, entry.Key), entry.Value
	}
	return keys, last
}

func visit(user string, event wasmill.Event, out *wasmill.Output) {
	var page string
	check(event.Decode(&page))
	check(visits.Set(user, found(visits.Get(user))+1))
	check(pages.Put(user, page, event.Timestamp()))
	pages.Delete(user, "exit")
	seen, _ := all(pages.Scan(user))
	out.Emit([]any{found(visits.Get(user)), seen})
}

func (p *Probe) Process(event wasmill.Event, timers *wasmill.Timers, out *wasmill.Output) error {
	key := string(event.KeyBytes())
	if strings.HasPrefix(key, "user") {
		visit(key, event, out)
		return nil
	}
	check(calls.Set(found(calls.Get()) + 1))
	switch key {
	case "echo":
		out.Emit(json.RawMessage(event.Value())).Header("from", event.Input()).Header("seed", strconv.FormatUint(event.Seed(), 10))
	case "shapes":
		out.EmitText(p.Greeting).Key("né").Timestamp(event.Timestamp() + 5)
		out.EmitBytes(event.Header("trace")).Branch("side")
		out.EmitTombstone()
		out.Keep()
	case "parts":
		parts := make([]json.RawMessage, 5)
		for index, pointer := range append(p.DeclaredFields(), "/4") {
			check(event.Field(pointer, &parts[index]))
		}
		out.Emit(parts)
	case "list":
		keys, last := all(blocked.Scan("k"))
		out.Emit([]any{len(keys), last, found(calls.Get())})
	case "rules":
		var prefix string
		check(event.Decode(&prefix))
		keys, _ := all(rules.Scan(prefix))
		out.Emit([]any{len(keys), keys[len(keys)-1], found(rules.Get("r299"))})
	case "wake":
		timers.Set(wasmill.EventTime, timers.Now(wasmill.EventTime)+10, "woken")
	case "log":
		wasmill.Warnf("%s", p.Greeting)
	case "fail":
		panic("told to fail")
	case "hog":
		hoard = make([]byte, 1<<28)
	default:
		for {
		}
	}
	return nil
}

func (*Probe) OnTimer(timer wasmill.Timer, _ *wasmill.Timers, out *wasmill.Output) error {
	out.Emit(timer.At)
	return nil
}

func init() { wasmill.ExportProcess(&Probe{}) }

func main() {}
