package wasmill

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// The operations of an aggregate's plan.
const (
	planEmpty = iota
	planCopy
	planMerge
	planFold
	planSubtract
	planResult
	planKeep
	planMove
)

const absent = math.MaxUint32

func (b *batch) take(row int) Event {
	instance.row = row
	return Event{b, row}
}

func transform(plugin Transform, call lists) answer {
	rows, out := call.batch(), &Output{branches: instance.outputs}
	for row := range rows.values.rows() {
		event := rows.take(row)
		if err := out.handle(event, func() error { return plugin.Apply(event, out) }); err != nil {
			return answer{err: err}
		}
	}
	return answer{lists: out.lists()}
}

func join(plugin Join, call lists) answer {
	sides, pairs := [2]*batch{call.batch(), call.batch()}, call.take()
	side := func(index int) *Event {
		if row := word(pairs, index); row != absent {
			return &Event{sides[index%2], int(row)}
		}
		return nil
	}
	var values column
	for pair := range len(pairs) / 8 {
		instance.row = pair
		value, err := joinPair(plugin, side(pair*2), side(pair*2+1))
		if err != nil {
			return answer{err: err}
		}
		values.add(value.kind, value.data)
	}
	return answer{lists: values.lists()}
}

func joinPair(plugin Join, left, right *Event) (part, error) {
	value, err := plugin.Join(left, right)
	// A nil pointer in an interface is not nil, but is meant so.
	if pointer := reflect.ValueOf(value); err != nil || value == nil || (pointer.Kind() == reflect.Pointer && pointer.IsNil()) {
		return part{}, err
	}
	json, err := toJSON(value)
	return part{kindJSON, json}, err
}

// process stops before a row whose clock has reached a timer that it has set.
func process(plugin Process, call lists) answer {
	rows, clocks := call.batch(), call.take()
	timers, out, taken := timersAt(0, long(call.take(), 0)), &Output{branches: instance.outputs}, 0
	for ; taken < rows.values.rows() && long(clocks, taken) < max(timers.earliest, 0); taken++ {
		event := rows.take(taken)
		timers.clocks[EventTime] = long(clocks, taken)
		if err := out.handle(event, func() error { return plugin.Process(event, timers, out) }); err != nil {
			return answer{err: err}
		}
	}
	return answer{lists: out.lists(), taken: taken}
}

func fire(plugin any, origin Event, timer Timer, timers *Timers, out *Output) error {
	handler, ok := plugin.(TimerHandler)
	if !ok {
		return errors.New("a timer has fallen due, and the plugin has no method `OnTimer`; add one, which may do nothing")
	}
	return out.handle(origin, func() error { return handler.OnTimer(timer, timers, out) })
}

func abilitiesOf[Acc any](plugin Aggregate[Acc]) (abilities []string, err error) {
	if _, ok := plugin.(Merger[Acc]); ok {
		abilities = append(abilities, "merge")
	}
	if _, ok := plugin.(Subtracter[Acc]); ok {
		abilities = append(abilities, "subtract")
	}
	if isUnordered(plugin) {
		abilities = append(abilities, "unordered")
	}
	value, acc := reflect.ValueOf(plugin), reflect.TypeFor[Acc]()
	return abilities, errors.Join(
		formOf(acc).loss,
		misfitting[Resulter[Acc]](plugin, value.MethodByName("Result"), fmt.Sprintf("Result(%s) any", acc)),
		misfitting[Merger[Acc]](plugin, value.MethodByName("Merge"), fmt.Sprintf("Merge(*%s, %[1]s) error", acc)),
		misfitting[Subtracter[Acc]](plugin, value.MethodByName("Subtract"), fmt.Sprintf("Subtract(*%s, wasmill.Event) error", acc)),
		misfitting[Orderless](plugin, value.MethodByName("Unordered"), "Unordered() bool"),
	)
}

func isUnordered(plugin any) bool {
	orderless, ok := plugin.(Orderless)
	return ok && orderless.Unordered()
}

// load gives the empty accumulator for nil.
func load[Acc any](stored []byte) (acc Acc, err error) {
	if stored != nil {
		if err = decode(kindJSON, stored, &acc); err != nil {
			err = fmt.Errorf("cannot read the stored accumulator %.60s: %w", stored, err)
		}
	}
	switch value := reflect.ValueOf(&acc).Elem(); {
	case value.Kind() == reflect.Map && value.IsNil():
		value.Set(reflect.MakeMap(value.Type()))
	case value.Kind() == reflect.Slice && value.IsNil():
		value.Set(reflect.MakeSlice(value.Type(), 0, 0))
	}
	return acc, err
}

// clone goes through the stored form, where a plain copy would share memory.
func clone[Acc any](acc Acc) (Acc, error) {
	if !formOf(reflect.TypeFor[Acc]()).isShared {
		return acc, nil
	}
	stored, err := toStored(acc)
	if err != nil {
		return acc, err
	}
	return load[Acc](stored)
}

func resultOf[Acc any](plugin Aggregate[Acc], acc Acc) ([]byte, error) {
	if resulter, ok := plugin.(Resulter[Acc]); ok {
		return toJSON(resulter.Result(acc))
	}
	return toJSON(&acc)
}

func aggregate[Acc any](plugin Aggregate[Acc], call lists) answer {
	rows, _, _, stored, plan := call.batch(), call.column(), call.take(), call.column(), call.take()
	var results, kept column
	var err error
	accs := make([]Acc, stored.rows())
	for slot := 0; slot < len(accs) && err == nil; slot++ {
		accs[slot], err = load[Acc](stored.get(slot))
	}
	for step := 0; step < len(plan)/4 && err == nil; step += 3 {
		acc, argument := &accs[word(plan, step+1)], int(word(plan, step+2))
		var json []byte
		switch operation := word(plan, step); operation {
		case planFold:
			err = plugin.Fold(acc, rows.take(argument))
		case planSubtract:
			err = plugin.(Subtracter[Acc]).Subtract(acc, rows.take(argument))
		case planResult:
			json, err = resultOf(plugin, *acc)
			results.add(kindJSON, json)
		case planKeep:
			instance.row = noRow
			json, err = toJSON(acc)
			kept.add(kindBytes, json)
		case planEmpty:
			*acc, err = load[Acc](nil)
		case planCopy:
			*acc, err = clone(accs[argument])
		case planMove:
			*acc = accs[argument]
		case planMerge:
			later := accs[argument]
			// It may go into other windows too, and Merge may keep or change it.
			if isUnordered(plugin) {
				later, err = clone(later)
			}
			if err == nil {
				err = plugin.(Merger[Acc]).Merge(acc, later)
			}
		default:
			err = fmt.Errorf("unknown plan operation %d", operation)
		}
	}
	return answer{lists: slices.Concat(results.lists(), kept.lists()), err: err}
}
