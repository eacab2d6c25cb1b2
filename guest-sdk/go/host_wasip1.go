package wasmill

// The WIT's imports. Go passes a string as its address and its length, as the ABI does a list of bytes.

import "unsafe"

//go:wasmimport wasmill:plugin/log@0.1.0 write
func importLog(level uint32, message string)

//go:wasmimport wasmill:plugin/state@0.1.0 get
func importGet(cell, key string, result unsafe.Pointer)

//go:wasmimport wasmill:plugin/state@0.1.0 put
func importPut(cell, key string, value unsafe.Pointer, length uint32)

//go:wasmimport wasmill:plugin/state@0.1.0 delete
func hostDelete(cell, key string)

//go:wasmimport wasmill:plugin/state@0.1.0 scan
func importScan(cell, start string, hasEnd bool, end string, limit uint32, result unsafe.Pointer)

//go:wasmimport wasmill:plugin/tables@0.1.0 get
func importTableGet(table, key string, result unsafe.Pointer)

//go:wasmimport wasmill:plugin/tables@0.1.0 scan
func importTableScan(table, start string, hasEnd bool, end string, limit uint32, result unsafe.Pointer)

//go:wasmimport wasmill:plugin/grouping@0.1.0 input-keys
func importInputKeys(result unsafe.Pointer)

//go:wasmimport wasmill:plugin/timers@0.1.0 set
func importSetTimer(domain uint32, at int64, key string)

//go:wasmimport wasmill:plugin/timers@0.1.0 cancel
func importCancelTimer(domain uint32, at int64, key string)

// landed gives the lists in these words of an import's result.
func landed(words []uint32) *lists {
	defer release()
	return &lists{rest: listsIn(words)}
}

func hostLog(level uint32, message string) { importLog(level, validText(message)) }

func hostGet(cell, key string) ([]byte, bool) {
	if importGet(cell, key, unsafe.Pointer(&landing)); byte(landing[0]) == 0 {
		return nil, false
	}
	return landed(landing[1:3]).take(), true
}

func hostPut(cell, key string, value []byte) {
	importPut(cell, key, unsafe.Pointer(unsafe.SliceData(value)), uint32(len(value)))
}

func hostScan(cell, start, end string) (keys, values column) {
	importScan(cell, start, end != "", end, pageRows, unsafe.Pointer(&landing))
	page := landed(landing[:])
	return page.column(), page.column()
}

func hostTableGet(table, key string) column {
	importTableGet(table, key, unsafe.Pointer(&landing))
	return landed(landing[:6]).column()
}

func hostTableScan(table, start, end string) (keys, values column) {
	importTableScan(table, start, end != "", end, pageRows, unsafe.Pointer(&landing))
	page := landed(landing[:])
	return page.column(), page.column()
}

func hostInputKeys() column {
	importInputKeys(unsafe.Pointer(&landing))
	return landed(landing[:6]).column()
}

func hostSetTimer(domain Domain, at int64, key string) { importSetTimer(uint32(domain), at, key) }

func hostCancelTimer(domain Domain, at int64, key string) { importCancelTimer(uint32(domain), at, key) }
