package wasmill

import (
	"fmt"
	"iter"
	"strings"
)

const pageRows = 64

// Entry is a key and its value.
type Entry[V any] struct {
	Key   string
	Value V
}

// Map is a named map for the whole partition, ordered by the bytes of its keys. Values are stored as JSON.
//
// State is for a process, a join, or an aggregate's Fold and Subtract. Its writes commit with the step's
// output, and are undone if the record fails. Prefer [KeyedCell] and [KeyedMap], since a step with any
// other state cannot change its number of partitions.
type Map[V any] struct{ name string }

// NewMap gives the map with this name, which is part of the stored state.
func NewMap[V any](name string) Map[V] { return Map[V]{name} }

func (m Map[V]) cell() string { return m.name }

// Get gives the value under a key, and whether there is one.
func (m Map[V]) Get(key string) (value V, isThere bool, err error) {
	stored, isThere := hostGet(m.name, key)
	if isThere {
		value, err = m.read(key, kindJSON, stored)
	}
	return value, isThere, err
}

// Put sets the value under a key.
func (m Map[V]) Put(key string, value V) error {
	stored, err := toStored(value)
	if err == nil {
		hostPut(m.name, key, stored)
	}
	return err
}

// Delete removes a key, if it is there.
func (m Map[V]) Delete(key string) { hostDelete(m.name, key) }

// Scan gives the entries whose keys begin with a prefix, in order.
func (m Map[V]) Scan(prefix string) iter.Seq2[Entry[V], error] {
	return scan(hostScan, m.name, prefix, func(key string, _ byte, stored []byte) (V, error) {
		return m.read(key, kindJSON, stored)
	})
}

func (m Map[V]) read(key string, kind byte, stored []byte) (value V, err error) {
	if err = decode(kind, stored, &value); err != nil {
		err = fmt.Errorf("cannot read the value under %.60q in `%s`: %w", key, m.name, err)
	}
	return value, err
}

// Cell is one named value for the whole partition.
type Cell[V any] struct{ values Map[V] }

// NewCell gives the cell with this name.
func NewCell[V any](name string) Cell[V] { return Cell[V]{NewMap[V](name)} }

func (c Cell[V]) cell() string { return c.values.name }

// Get gives the value, and whether it has been set.
func (c Cell[V]) Get() (V, bool, error) { return c.values.Get("") }

// Set sets the value.
func (c Cell[V]) Set(value V) error { return c.values.Put("", value) }

// Clear removes the value.
func (c Cell[V]) Clear() { c.values.Delete("") }

// KeyedMap is an ordered map for each key. Give it the record's own key. Its entries then move with that
// key to other partitions, and wasmill query and wasmill erase find them by it.
type KeyedMap[V any] struct{ values Map[V] }

// NewKeyedMap gives the one with this name.
func NewKeyedMap[V any](name string) KeyedMap[V] { return KeyedMap[V]{NewMap[V]("key:" + name)} }

func (m KeyedMap[V]) cell() string { return m.values.name }

// scoped is as the host reads it: a zero byte is escaped, and two end the key.
func scoped(key string) string { return strings.ReplaceAll(key, "\x00", "\x00\xff") + "\x00\x00" }

// Get gives the key's value under an entry, and whether there is one.
func (m KeyedMap[V]) Get(key, entry string) (V, bool, error) {
	return m.values.Get(scoped(key) + entry)
}

// Put sets the key's value under an entry.
func (m KeyedMap[V]) Put(key, entry string, value V) error {
	return m.values.Put(scoped(key)+entry, value)
}

// Delete removes the key's entry, if it is there.
func (m KeyedMap[V]) Delete(key, entry string) { m.values.Delete(scoped(key) + entry) }

// Scan gives all of the key's entries, in order.
func (m KeyedMap[V]) Scan(key string) iter.Seq2[Entry[V], error] {
	return func(yield func(Entry[V], error) bool) {
		prefix := scoped(key)
		for entry, err := range m.values.Scan(prefix) {
			if entry.Key = entry.Key[len(prefix):]; !yield(entry, err) {
				return
			}
		}
	}
}

// KeyedCell is one value for each key. As for a [KeyedMap], give it the record's own key.
type KeyedCell[V any] struct{ values KeyedMap[V] }

// NewKeyedCell gives the one with this name.
func NewKeyedCell[V any](name string) KeyedCell[V] { return KeyedCell[V]{NewKeyedMap[V](name)} }

func (c KeyedCell[V]) cell() string { return c.values.cell() }

// Get gives the key's value, and whether it has been set.
func (c KeyedCell[V]) Get(key string) (V, bool, error) { return c.values.Get(key, "") }

// Set sets the key's value.
func (c KeyedCell[V]) Set(key string, value V) error { return c.values.Put(key, "", value) }

// Clear removes the key's value.
func (c KeyedCell[V]) Clear(key string) { c.values.Delete(key, "") }

// Table is a global table that the step lists in its tables. Read it while a record or a timer is
// handled. Its values are decoded as by [Event.Decode].
type Table[V any] struct{ rows Map[V] }

// NewTable gives the table of the source with this name.
func NewTable[V any](name string) Table[V] { return Table[V]{NewMap[V](name)} }

// Get gives the row with this key, and whether there is one.
func (t Table[V]) Get(key string) (value V, isThere bool, err error) {
	row := hostTableGet(t.rows.name, key)
	if isThere = row.get(0) != nil; isThere {
		value, err = t.rows.read(key, row.kinds[0], row.get(0))
	}
	return value, isThere, err
}

// Scan gives the rows whose keys begin with a prefix, in order.
func (t Table[V]) Scan(prefix string) iter.Seq2[Entry[V], error] {
	return scan(hostTableScan, t.rows.name, prefix, t.rows.read)
}

// A pager gives the first entries from start up to end, or to the last if that is empty.
type pager func(name, start, end string) (keys, values column)

func scan[V any](page pager, name, prefix string, read func(string, byte, []byte) (V, error)) iter.Seq2[Entry[V], error] {
	end := []byte(prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) > 0 {
		end[len(end)-1]++
	}
	return func(yield func(Entry[V], error) bool) {
		for start := prefix; ; {
			keys, values := page(name, start, string(end))
			if keys.rows() == 0 {
				return
			}
			for row := range keys.rows() {
				key := string(keys.get(row))
				value, err := read(key, values.kinds[row], values.get(row))
				if !yield(Entry[V]{key, value}, err) {
					return
				}
			}
			start = string(keys.get(keys.rows()-1)) + "\x00"
		}
	}
}
