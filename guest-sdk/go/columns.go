package wasmill

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"reflect"
)

// The kinds of a column's rows, as in the WIT.
const (
	kindNull byte = iota
	kindJSON
	kindText
	kindBytes
	kindSame
)

var little = binary.LittleEndian

// A column has one byte string for each row, laid end to end.
type column struct{ data, ends, kinds []byte }

func (c column) rows() int { return len(c.kinds) }

// get gives nil for a null, and never for an empty string.
func (c column) get(row int) []byte {
	if c.kinds[row] == kindNull {
		return nil
	}
	start, end := uint32(0), word(c.ends, row)
	if row > 0 {
		start = word(c.ends, row-1)
	}
	if start == end {
		return []byte{}
	}
	return c.data[start:end:end]
}

func (c *column) add(kind byte, data []byte) {
	c.data = append(c.data, data...)
	c.ends = little.AppendUint32(c.ends, uint32(len(c.data)))
	c.kinds = append(c.kinds, kind)
}

func (c column) lists() [][]byte { return [][]byte{c.data, c.ends, c.kinds} }

func word(list []byte, index int) uint32 { return little.Uint32(list[index*4:]) }

func long(list []byte, index int) int64 { return int64(little.Uint64(list[index*8:])) }

// lists is what is left of a call's byte lists, in the order of its arguments.
type lists struct {
	rest [][]byte
	// A packed call has three more after each batch.
	hasFields bool
}

func unpack(packed []byte) lists {
	all := lists{rest: make([][]byte, 0, 32), hasFields: true}
	for len(packed) > 0 {
		end := 4 + word(packed, 0)
		all.rest, packed = append(all.rest, packed[4:end]), packed[end:]
	}
	return all
}

func (l *lists) take() []byte {
	first := l.rest[0]
	l.rest = l.rest[1:]
	return first
}

func (l *lists) column() column { return column{l.take(), l.take(), l.take()} }

func (l *lists) batch() *batch {
	rows := &batch{keys: l.column(), values: l.column(), headers: l.column(), inputNames: instance.inputs}
	rows.times, rows.windows, rows.inputs = l.take(), l.take(), l.take()
	if l.hasFields {
		rows.declared, rows.fieldKinds, rows.places, rows.numbers = instance.fields, l.take(), l.take(), l.take()
	}
	return rows
}

// toJSON is json.Marshal without its escapes for HTML, which no other language's plugin would write.
func toJSON(value any) ([]byte, error) {
	switch number := value.(type) {
	case Decimal:
		return number.MarshalJSON()
	case *Decimal:
		if number != nil {
			return number.MarshalJSON()
		}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// decode reads JSON into any type, and text or bytes into a string, a byte slice or an interface.
func decode(kind byte, data []byte, into any) error {
	if kind != kindJSON {
		switch plain := into.(type) {
		case *[]byte:
			*plain = bytes.Clone(data)
			return nil
		case *string:
			*plain = string(data)
			return nil
		case *any:
			if *plain = bytes.Clone(data); kind == kindText {
				*plain = string(data)
			}
			return nil
		}
	}
	if number, ok := into.(*Decimal); ok {
		return number.UnmarshalJSON(bytes.TrimSpace(data))
	}
	if into == nil || !formOf(reflect.TypeOf(into)).hasInterface {
		return json.Unmarshal(data, into)
	}
	// In an interface, a number would otherwise become a float64 and lose digits.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
