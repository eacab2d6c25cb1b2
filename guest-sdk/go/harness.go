//go:build !wasip1

package wasmill

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

// Text is the value of a source with format = "text", in an [Input].
type Text string

// Input is a record to give to a plugin in a test.
type Input struct {
	// Key is empty for a record with none.
	Key string
	// Value is written as JSON, unless it is [Text] or a byte slice. Nil is a tombstone.
	Value     any
	Timestamp int64
	Headers   map[string]string
	Window    *Window
	// From names the step's input, by default "in".
	From string
	// Group is the key that a step's group_by has given it, if any.
	Group string
}

// Emission is a record that a plugin has emitted in a test.
type Emission struct {
	Key string
	// Value is its JSON, its text or its bytes. It is empty for a tombstone.
	Value     string
	Timestamp int64
	Headers   []Header
	// Branch is empty for the main output.
	Branch string
}

// Harness stands in for the host under a plain go test. For windows, matching and whole pipelines, use
// wasmill test. There is one state for the whole program, so such tests cannot run in parallel.
type Harness struct {
	// Branches are the step's outputs.
	Branches []string
	timers   *Timers
}

// NewHarness empties state, tables and timers, and sets both clocks to 0.
func NewHarness() *Harness {
	resetNative()
	return &Harness{timers: timersAt(0, 0)}
}

func partOf(value any) part {
	switch plain := value.(type) {
	case nil:
		return part{}
	case Text:
		return part{kindText, []byte(plain)}
	case []byte:
		return part{kindBytes, plain}
	}
	json, err := toJSON(value)
	if err != nil {
		panic(err)
	}
	return part{kindJSON, json}
}

// Event gives the record as a plugin sees it. It panics if the value cannot be written as JSON.
func (i Input) Event() Event {
	key := func(text string) column {
		if text == "" {
			return single(part{})
		}
		return single(partOf(Text(text)))
	}
	var headers []byte
	for _, name := range slices.Sorted(maps.Keys(i.Headers)) {
		headers = appendHeader(headers, name, i.Headers[name])
	}
	inputKeys := key(i.Key)
	rows := &batch{
		keys: key(cmp.Or(i.Group, i.Key)), values: single(partOf(i.Value)), headers: single(partOf(headers)),
		times:  little.AppendUint64(nil, uint64(i.Timestamp)),
		inputs: []byte{0}, inputNames: []string{cmp.Or(i.From, "in")}, inputKeys: &inputKeys,
	}
	if i.Window != nil {
		rows.windows = little.AppendUint64(little.AppendUint64(nil, uint64(i.Window.Start)), uint64(i.Window.End))
	}
	return Event{rows, 0}
}

// SetRow sets a row of a [Table]. Its value is as that of an [Input].
func (h *Harness) SetRow(table, key string, value any) {
	if native.tables.put(table, key, partOf(value)); value == nil {
		delete(native.tables[table], key)
	}
}

// Fold folds the inputs into one accumulator, which is stored after each, and gives its result as JSON.
// It is a function, because a method cannot have a type parameter.
func Fold[Acc any](_ *Harness, plugin Aggregate[Acc], inputs ...Input) (string, error) {
	if _, err := abilitiesOf(plugin); err != nil {
		return "", err
	}
	acc, err := load[Acc](nil)
	for _, input := range inputs {
		var stored []byte
		if err = plugin.Fold(&acc, input.Event()); err == nil {
			stored, err = toStored(acc)
		}
		if err == nil {
			acc, err = load[Acc](stored)
		}
		if err != nil {
			return "", err
		}
	}
	json, err := resultOf(plugin, acc)
	return string(json), err
}

// Apply gives what a transform emits for these inputs.
func (h *Harness) Apply(plugin Transform, inputs ...Input) ([]Emission, error) {
	out := &Output{branches: h.Branches}
	for _, input := range inputs {
		event := input.Event()
		if err := out.handle(event, func() error { return plugin.Apply(event, out) }); err != nil {
			return nil, err
		}
	}
	return out.emissions(), nil
}

// Join gives what a join makes of one pair as JSON, or "" if it drops the pair. A side may be nil.
func (h *Harness) Join(plugin Join, left, right *Input) (string, error) {
	side := func(input *Input) *Event {
		if input == nil {
			return nil
		}
		event := input.Event()
		return &event
	}
	value, err := joinPair(plugin, side(left), side(right))
	return string(value.data), err
}

// Process gives what a process emits for these inputs, and for the timers in event time that they bring due.
func (h *Harness) Process(plugin Process, inputs ...Input) (all []Emission, err error) {
	for _, input := range inputs {
		event, out := input.Event(), &Output{branches: h.Branches}
		h.timers.clocks[EventTime] = max(h.timers.clocks[EventTime], input.Timestamp)
		if err := out.handle(event, func() error { return plugin.Process(event, h.timers, out) }); err != nil {
			return nil, err
		}
		fired, err := h.Advance(plugin, EventTime, input.Timestamp)
		if err != nil {
			return nil, err
		}
		all = slices.Concat(all, out.emissions(), fired)
	}
	return all, nil
}

// Advance moves a clock on, and gives what the timers emit that then fall due.
func (h *Harness) Advance(plugin Process, domain Domain, to int64) ([]Emission, error) {
	if err := checkMethods(plugin); err != nil {
		return nil, err
	}
	now, out := max(h.timers.clocks[domain], to), &Output{branches: h.Branches}
	for h.timers.clocks[domain] = now; ; {
		due := slices.DeleteFunc(slices.Collect(maps.Keys(native.timers)), func(timer Timer) bool {
			return timer.Domain != domain || timer.At > now
		})
		if len(due) == 0 {
			return out.emissions(), nil
		}
		first := slices.MinFunc(due, func(a, b Timer) int {
			return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Key, b.Key))
		})
		delete(native.timers, first)
		if err := fire(plugin, Input{Key: first.Key, Timestamp: now}.Event(), first, h.timers, out); err != nil {
			return nil, err
		}
		if native.timers[first] {
			return nil, errors.New("a timer has set itself again, so it would fire for ever")
		}
	}
}

// Migrate takes a stored value from one state version to another, as JSON. With a nil state it is an accumulator.
func (h *Harness) Migrate(plugin Versioned, state State, source, target uint32, stored string) (string, error) {
	cell := ""
	if state != nil {
		cell = state.cell()
	}
	migrated, err := migrate(plugin, cell, single(part{kindJSON, []byte(stored)}), source, target)
	return string(migrated.data), err
}

func (o *Output) emissions() (all []Emission) {
	for _, record := range o.records {
		rows, row := record.origin.batch, record.origin.row
		all = append(all, Emission{
			Key:       string(record.key.or(rows.keys, row).data),
			Value:     string(record.value.or(rows.values, row).data),
			Timestamp: record.timestamp,
			Headers:   unpackHeaders(record.headers.or(rows.headers, row).data),
			Branch:    append([]string{""}, o.branches...)[record.branch],
		})
	}
	return all
}
