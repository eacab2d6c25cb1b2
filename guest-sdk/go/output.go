package wasmill

import (
	"bytes"
	"fmt"
	"slices"
)

// Output is where a plugin puts its records, as in out.Emit(count).Key(word). If one of them cannot be
// made, the input record fails when the plugin returns.
type Output struct {
	origin   Event
	branches []string
	records  []*Record
	err      error
}

// Record is one that has been emitted. It starts as a copy of the input record.
type Record struct {
	out                 *Output
	origin              Event
	key, value, headers part
	timestamp           int64
	branch              int
}

type part struct {
	kind byte
	data []byte
}

func (o *Output) add(kind byte, value []byte) *Record {
	same := part{kind: kindSame}
	record := &Record{o, o.origin, same, part{kind, value}, same, o.origin.Timestamp(), 0}
	o.records = append(o.records, record)
	return record
}

func (o *Output) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// handle has the plugin handle one record or timer.
func (o *Output) handle(origin Event, call func() error) error {
	o.origin = origin
	o.fail(call())
	return o.err
}

// Keep emits the input record as it is.
func (o *Output) Keep() *Record { return o.add(kindSame, nil) }

// Emit emits a record with this value, as JSON.
func (o *Output) Emit(value any) *Record {
	json, err := toJSON(value)
	o.fail(err)
	return o.add(kindJSON, json)
}

// EmitText emits a record whose value is plain text.
func (o *Output) EmitText(text string) *Record { return o.add(kindText, []byte(text)) }

// EmitBytes emits a record whose value is raw bytes.
func (o *Output) EmitBytes(value []byte) *Record { return o.add(kindBytes, bytes.Clone(value)) }

// EmitTombstone emits a record with no value.
func (o *Output) EmitTombstone() *Record { return o.add(kindNull, nil) }

// HasBranch says whether the step lists this branch in its outputs.
func (o *Output) HasBranch(name string) bool { return slices.Contains(o.branches, name) }

// Key gives the record another key. The step must say rekeys = true.
func (r *Record) Key(key string) *Record {
	r.key = part{kindText, []byte(key)}
	return r
}

// KeyBytes is like [Record.Key], for a key that is not text.
func (r *Record) KeyBytes(key []byte) *Record {
	r.key = part{kindBytes, bytes.Clone(key)}
	return r
}

// Timestamp gives the record another event time. For an earlier one, the step may need retimes = true.
func (r *Record) Timestamp(timestamp int64) *Record {
	r.timestamp = timestamp
	return r
}

// Header adds a header after those that the record has.
func (r *Record) Header(name, value string) *Record {
	r.headers = part{kindBytes, appendHeader(r.headers.or(r.origin.batch.headers, r.origin.row).data, name, value)}
	return r
}

// Branch sends the record to one of the step's outputs, in place of the main output.
func (r *Record) Branch(name string) *Record {
	if r.branch = slices.Index(r.out.branches, name) + 1; r.branch == 0 {
		r.out.fail(fmt.Errorf("no branch `%s`: add it to the step's `outputs`", name))
	}
	return r
}

// or gives the input record's own part, if this one stands for that.
func (p part) or(origin column, row int) part {
	if p.kind == kindSame {
		return part{origin.kinds[row], origin.get(row)}
	}
	return p
}

// lists gives those of `emitted` in the WIT.
func (o *Output) lists() [][]byte {
	var keys, values, headers column
	var times, origins, branches []byte
	for _, record := range o.records {
		keys.add(record.key.kind, record.key.data)
		values.add(record.value.kind, record.value.data)
		headers.add(record.headers.kind, record.headers.data)
		times = little.AppendUint64(times, uint64(record.timestamp))
		origins = little.AppendUint32(origins, uint32(record.origin.row))
		branches = append(branches, byte(record.branch))
	}
	return slices.Concat(keys.lists(), values.lists(), headers.lists(), [][]byte{times, origins, branches})
}
