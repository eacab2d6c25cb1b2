//go:build !wasip1

package wasmill

// Outside Wasm, what the host would keep is in memory, for the latest Harness.

import (
	"log"
	"maps"
	"slices"
)

type store map[string]map[string]part

var native struct {
	cells, tables store
	timers        map[Timer]bool
}

func resetNative() { native.cells, native.tables, native.timers = store{}, store{}, map[Timer]bool{} }

func init() { resetNative() }

func (s store) put(name, key string, value part) {
	if s[name] == nil {
		s[name] = map[string]part{}
	}
	s[name][key] = value
}

func (s store) scan(name, start, end string) (keys, values column) {
	for _, key := range slices.Sorted(maps.Keys(s[name])) {
		if key >= start && (end == "" || key < end) {
			keys.add(kindBytes, []byte(key))
			values.add(s[name][key].kind, s[name][key].data)
		}
	}
	return keys, values
}

func hostLog(_ uint32, message string) { log.Print(message) }

func hostGet(cell, key string) ([]byte, bool) {
	value, isThere := native.cells[cell][key]
	return value.data, isThere
}

func hostPut(cell, key string, value []byte) { native.cells.put(cell, key, part{kindBytes, value}) }

func hostDelete(cell, key string) { delete(native.cells[cell], key) }

func hostScan(cell, start, end string) (keys, values column) {
	return native.cells.scan(cell, start, end)
}

func hostTableGet(table, key string) column { return single(native.tables[table][key]) }

func hostTableScan(table, start, end string) (keys, values column) {
	return native.tables.scan(table, start, end)
}

func hostInputKeys() column { return column{} }

func hostSetTimer(domain Domain, at int64, key string) { native.timers[Timer{key, at, domain}] = true }

func hostCancelTimer(domain Domain, at int64, key string) {
	delete(native.timers, Timer{key, at, domain})
}

func single(value part) (one column) {
	one.add(value.kind, value.data)
	return one
}
