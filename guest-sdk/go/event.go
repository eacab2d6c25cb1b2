package wasmill

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const wholeField = 1

var errTombstone = errors.New("the record is a tombstone")

type batch struct {
	keys, values, headers  column
	times, windows, inputs []byte
	inputNames             []string
	// Those of a packed call.
	declared                    []string
	fieldKinds, places, numbers []byte
	// Nil until the host has been asked.
	inputKeys *column
}

// Event is one input record. Nothing in it is decoded until asked for.
type Event struct {
	batch *batch
	row   int
}

// Window has the bounds of a window, in epoch milliseconds.
type Window struct{ Start, End int64 }

// Header is one of a record's headers. Its value may be nil.
type Header struct {
	Name  string
	Value []byte
}

// Decode reads the value as json.Unmarshal does. A text or bytes value goes into a string or a byte
// slice, and a number goes into an interface as a json.Number. A tombstone is an error. Give an amount the type [Decimal], since a float would round it.
func (e Event) Decode(into any) error {
	if e.IsTombstone() {
		return errTombstone
	}
	return decode(e.batch.values.kinds[e.row], e.Value(), into)
}

// Field decodes the part of a JSON value at a pointer such as "/card/country". A place inside a null
// is null. Any other that is absent is an error, since its name may be misspelt.
func (e Event) Field(pointer string, into any) error {
	if pointer == "" || e.IsTombstone() {
		return e.Decode(into)
	}
	found, err := e.find(pointer)
	if err != nil {
		return err
	}
	if err := decode(kindJSON, found, into); err != nil {
		return fmt.Errorf("at %s: %w", pointer, err)
	}
	return nil
}

// Decimal gives the exact number at a JSON pointer such as "/amount". It may be in a string.
func (e Event) Decimal(pointer string) (Decimal, error) {
	number, isThere, err := e.OptionalDecimal(pointer)
	if err == nil && !isThere {
		err = fmt.Errorf("%s is null or empty", cmp.Or(pointer, "the value"))
	}
	return number, err
}

// OptionalDecimal is like [Event.Decimal], but gives 0 and false for a tombstone, a null or an empty
// string. A field that is absent is still an error.
func (e Event) OptionalDecimal(pointer string) (number Decimal, isThere bool, err error) {
	if item := e.declared(pointer); item >= 0 && e.batch.fieldKinds[item] == wholeField {
		return Int(long(e.batch.numbers, item)), true, nil
	}
	if len(e.Value()) == 0 {
		return number, false, nil
	}
	found, err := e.find(pointer)
	if err != nil || string(found) == "null" || string(found) == `""` {
		return number, false, err
	}
	if err := number.UnmarshalJSON(found); err != nil {
		return number, false, fmt.Errorf("at %s, %w", cmp.Or(pointer, "the value"), err)
	}
	return number, true, nil
}

// declared gives the place of a field that the host has found, or -1.
func (e Event) declared(pointer string) int {
	index := slices.Index(e.batch.declared, pointer)
	item := e.row*len(e.batch.declared) + index
	if index < 0 || e.batch.fieldKinds[item] == 0 {
		return -1
	}
	return item
}

func (e Event) find(pointer string) ([]byte, error) {
	if item := e.declared(pointer); item >= 0 {
		return e.Value()[word(e.batch.places, item*2):word(e.batch.places, item*2+1)], nil
	}
	tokens, found := strings.Split(pointer, "/"), bytes.TrimSpace(e.Value())
	if tokens[0] != "" {
		return nil, fmt.Errorf(`a JSON pointer starts with a slash: write "/%s"`, pointer)
	}
	for _, token := range tokens[1:] {
		if string(found) == "null" {
			break
		}
		name := strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")
		if found = member(found, name); found == nil {
			return nil, fmt.Errorf("there is no %s in the value", pointer)
		}
	}
	return found, nil
}

func member(parent []byte, name string) []byte {
	if bytes.HasPrefix(parent, []byte("[")) {
		var items []json.RawMessage
		index, err := strconv.ParseUint(name, 10, 31)
		if err != nil || json.Unmarshal(parent, &items) != nil || int(index) >= len(items) {
			return nil
		}
		return items[index]
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(parent, &members) != nil {
		return nil
	}
	return members[name]
}

// Value gives the value as it came, or nil for a tombstone. As a json.RawMessage it can be passed on
// with every digit.
func (e Event) Value() []byte { return e.batch.values.get(e.row) }

// IsTombstone says whether the record has no value at all. JSON's null is a value.
func (e Event) IsTombstone() bool { return e.batch.values.kinds[e.row] == kindNull }

// Key gives the key. It is an error if the record has none.
func (e Event) Key() (string, error) { return keyText(e.KeyBytes()) }

// KeyBytes gives the key as it came, or nil.
func (e Event) KeyBytes() []byte { return e.batch.keys.get(e.row) }

// InputKey gives the key that the record had before an aggregate's group_by. Elsewhere it is the key.
func (e Event) InputKey() (string, error) { return keyText(e.InputKeyBytes()) }

// InputKeyBytes gives the same as it came, or nil.
func (e Event) InputKeyBytes() []byte {
	if e.batch.inputKeys == nil {
		keys := hostInputKeys()
		e.batch.inputKeys = &keys
	}
	if e.row >= e.batch.inputKeys.rows() {
		return e.KeyBytes()
	}
	return e.batch.inputKeys.get(e.row)
}

func keyText(key []byte) (string, error) {
	if key == nil {
		return "", errors.New("the record has no key")
	}
	if !utf8.Valid(key) {
		return "", errors.New("the key is not text; read its bytes instead")
	}
	return string(key), nil
}

// Timestamp gives the event time, in epoch milliseconds.
func (e Event) Timestamp() int64 { return long(e.batch.times, e.row) }

// Time gives the event time, in UTC.
func (e Event) Time() time.Time { return time.UnixMilli(e.Timestamp()).UTC() }

// Window gives the window that the record belongs to, and whether it has one.
func (e Event) Window() (Window, bool) {
	if len(e.batch.windows) < (e.row+1)*16 {
		return Window{}, false
	}
	return Window{long(e.batch.windows, e.row*2), long(e.batch.windows, e.row*2+1)}, true
}

// Input says which of the step's inputs the record came from, as the pipeline file names it.
func (e Event) Input() string { return e.batch.inputNames[e.batch.inputs[e.row]] }

// Seed gives random bits that are the same whenever this record is replayed.
func (e Event) Seed() uint64 {
	// FNV-1a, then SplitMix64's finish, as in the other SDKs.
	hash := fnv.New64a()
	for _, part := range [][]byte{e.KeyBytes(), e.Value(), e.batch.times[e.row*8:][:8]} {
		hash.Write(part)
	}
	seed := hash.Sum64()
	seed = (seed ^ seed>>30) * 0xbf58476d1ce4e5b9
	seed = (seed ^ seed>>27) * 0x94d049bb133111eb
	return seed ^ seed>>31
}

// Headers gives the headers in order. A name may repeat.
func (e Event) Headers() []Header { return unpackHeaders(e.batch.headers.get(e.row)) }

// Header gives the value of the last header with this name, or nil.
func (e Event) Header(name string) (value []byte) {
	for _, header := range e.Headers() {
		if header.Name == name {
			value = header.Value
		}
	}
	return value
}

func unpackHeaders(packed []byte) (headers []Header) {
	take := func() (part []byte) {
		length := word(packed, 0)
		if packed = packed[4:]; length != math.MaxUint32 {
			part, packed = packed[:length:length], packed[length:]
		}
		return part
	}
	for len(packed) > 0 {
		headers = append(headers, Header{string(take()), take()})
	}
	return headers
}

func appendHeader(packed []byte, name, value string) []byte {
	for _, part := range []string{name, value} {
		packed = append(little.AppendUint32(packed, uint32(len(part))), part...)
	}
	return packed
}
