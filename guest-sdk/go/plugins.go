// Package wasmill is for writing Wasmill plugins in Go.
//
// A plugin is a struct that implements [Transform], [Aggregate], [Join] or [Process], and that an
// init function hands to the Export function of that name. The struct is also the plugin's config:
// the step's config table is decoded into it as JSON, so the values that it is given are defaults.
//
//	type Largest struct{}
//
//	func (Largest) Fold(largest *wasmill.Decimal, event wasmill.Event) error {
//		amount, err := event.Decimal("/amount")
//		*largest = largest.Max(amount)
//		return err
//	}
//
//	func init() { wasmill.ExportAggregate(&Largest{}) }
//
//	func main() {}
//
// An error or a panic fails the record at hand. Keep nothing in variables or goroutines from one
// record to the next, because the host may replace the instance at any time.
package wasmill

// Transform turns each record into any number of records.
type Transform interface {
	// Apply handles one record. To drop it, emit nothing.
	Apply(event Event, out *Output) error
}

// Aggregate folds the records of each key into an accumulator, which the host stores as JSON.
// An accumulator starts as its zero value, or as an empty map or slice. An aggregate may also
// implement [Resulter], [Merger], [Subtracter] and [Orderless].
type Aggregate[Acc any] interface {
	// Fold adds one record to the accumulator.
	Fold(acc *Acc, event Event) error
}

// Resulter is an aggregate whose result is not its accumulator.
type Resulter[Acc any] interface {
	// Result gives what the step emits, and what a query shows.
	Result(acc Acc) any
}

// Merger is an aggregate that can add up two accumulators, as sessions need.
type Merger[Acc any] interface {
	// Merge adds in an accumulator that holds later records.
	Merge(acc *Acc, later Acc) error
}

// Subtracter is an aggregate that can take a record back, as the aggregate of a table must.
type Subtracter[Acc any] interface {
	// Subtract takes away a record that was folded in.
	Subtract(acc *Acc, event Event) error
}

// Orderless is a [Merger] that may let the host fold its records apart, which is faster.
type Orderless interface {
	// Unordered says that any order of folds and merges gives the same result. It can then use no state.
	Unordered() bool
}

// Join combines the pairs of records that the host has matched. It also serves a lookup.
type Join interface {
	// Join gives the result's value, or nil to drop the pair. A side with no record is nil.
	Join(left, right *Event) (any, error)
}

// Process has free use of state and timers. One that sets timers must implement [TimerHandler].
type Process interface {
	// Process handles one record.
	Process(event Event, timers *Timers, out *Output) error
}

// TimerHandler is a process that sets timers.
type TimerHandler interface {
	// OnTimer handles a timer. What it emits has the timer's key, and its domain's current time.
	OnTimer(timer Timer, timers *Timers, out *Output) error
}

// ConfigChecker is a plugin that refuses a config which decodes but makes no sense.
type ConfigChecker interface {
	CheckConfig() error
}

// FieldDeclarer is a plugin that names up to 32 JSON pointers which it reads with [Event.Field] or
// [Event.Decimal]. The host then finds those as it checks a record, so the plugin parses nothing.
type FieldDeclarer interface {
	DeclaredFields() []string
}

// Versioned is a plugin whose stored values have changed their form. Any other has state version 1.
type Versioned interface {
	// StateVersion names the layout of its accumulators and its state.
	StateVersion() uint32
	// Migrations says how values go between that layout and earlier ones.
	Migrations() []Migration
}

// ExportTransform makes the program a plugin for op = "transform". Give it a pointer.
func ExportTransform(plugin Transform) {
	export("transform", plugin, func(call lists) answer { return transform(plugin, call) })
}

// ExportAggregate makes the program a plugin for op = "aggregate". Give it a pointer.
func ExportAggregate[Acc any](plugin Aggregate[Acc]) {
	export("aggregate", plugin, func(call lists) answer { return aggregate(plugin, call) })
	instance.abilities = func() ([]string, error) { return abilitiesOf(plugin) }
}

// ExportJoin makes the program a plugin for op = "join" and op = "lookup". Give it a pointer.
func ExportJoin(plugin Join) {
	export("join", plugin, func(call lists) answer { return join(plugin, call) })
}

// ExportProcess makes the program a plugin for op = "process". Give it a pointer.
func ExportProcess(plugin Process) {
	export("process", plugin, func(call lists) answer { return process(plugin, call) })
}
