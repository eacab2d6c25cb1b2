package wasmill

// The WIT in the component model's canonical ABI. An address and a length are 32 bits each, and
// arguments that would need more than 16 of those come as the address of them all.

import (
	"slices"
	"unsafe"
)

var (
	// What the host is writing into, which no Go value refers to yet.
	allocated [][]uint64
	// The last result, which the host reads after the export has returned.
	returned reply
	// Where an import puts its result.
	landing [12]uint32
)

//go:wasmexport cabi_realloc
func allocate(old unsafe.Pointer, oldSize, _, size uint32) unsafe.Pointer {
	memory := make([]uint64, size/8+1)
	allocated = append(allocated, memory)
	start := unsafe.Pointer(&memory[0])
	copy(unsafe.Slice((*byte)(start), size), unsafe.Slice((*byte)(old), oldSize))
	return start
}

// bytesAt is sound for what allocate has given, until release.
func bytesAt(address, length uint32) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), length)
}

// listsIn reads pairs of an address and a length.
func listsIn(words []uint32) [][]byte {
	all := make([][]byte, len(words)/2)
	for index := range all {
		all[index] = bytesAt(words[index*2], words[index*2+1])
	}
	return all
}

func wordsAt(address unsafe.Pointer, count uint32) []uint32 {
	return unsafe.Slice((*uint32)(address), count)
}

// release leaves it to the slices that have been made to keep their memory.
func release() {
	clear(allocated)
	allocated = allocated[:0]
}

func textsAt(address unsafe.Pointer, count uint32) (texts []string) {
	for _, text := range listsIn(wordsAt(address, count*2)) {
		texts = append(texts, string(text))
	}
	return texts
}

// A reply has the words of a result, and keeps alive what they point to.
type reply struct {
	words []uint32
	held  []unsafe.Pointer
}

func (r *reply) add(start unsafe.Pointer, length int) {
	r.words, r.held = append(r.words, uint32(uintptr(start)), uint32(length)), append(r.held, start)
}

func (r *reply) addText(text string) { r.add(unsafe.Pointer(unsafe.StringData(text)), len(text)) }

func (r *reply) addTexts(texts []string) {
	var items reply
	for _, text := range texts {
		items.addText(text)
	}
	r.held = append(r.held, items.held...)
	r.add(unsafe.Pointer(unsafe.SliceData(items.words)), len(texts))
}

// begin starts a result, with room for the largest of them.
func begin(words ...uint32) *reply {
	returned = reply{words: append(make([]uint32, 0, 32), words...)}
	return &returned
}

func (r *reply) address() unsafe.Pointer { return unsafe.Pointer(&r.words[0]) }

// respond gives a result with a failure as its error. A packed call's has the case of its op.
func respond(call func() answer, cases ...uint32) unsafe.Pointer {
	release()
	var given answer
	err := guarded(func() error {
		given = call()
		return given.err
	})
	if err != nil {
		r := begin(1, 1, uint32(instance.row))
		if instance.row == noRow {
			r.words[1] = 0
		}
		r.addText(validText(err.Error()))
		return r.address()
	}
	r := begin(append([]uint32{0}, cases...)...)
	for _, list := range given.lists {
		r.add(unsafe.Pointer(unsafe.SliceData(list)), len(list))
	}
	r.words = append(r.words, uint32(given.taken))
	return r.address()
}

// validText is needed since a WIT string that is not UTF-8 is a trap.
func validText(text string) string { return string([]rune(text)) }

//go:wasmexport wasmill:plugin/lifecycle@0.1.0#init
func exportInit(config unsafe.Pointer, length uint32, inputs unsafe.Pointer, inputCount uint32, outputs unsafe.Pointer, outputCount uint32) unsafe.Pointer {
	var own manifest
	err := guarded(func() (err error) {
		own, err = start(string(unsafe.Slice((*byte)(config), length)), textsAt(inputs, inputCount), textsAt(outputs, outputCount))
		return err
	})
	release()
	if err != nil {
		r := begin(1)
		r.addText(validText(err.Error()))
		return r.address()
	}
	r := begin(0, own.stateVersion)
	r.addTexts(own.abilities)
	for _, versions := range [][]uint32{own.from, own.to} {
		r.add(unsafe.Pointer(unsafe.SliceData(versions)), len(versions))
	}
	return r.address()
}

//go:wasmexport wasmill:plugin/packed@0.1.0#fields
func exportFields() unsafe.Pointer {
	r := begin()
	r.addTexts(instance.fields)
	return r.address()
}

//go:wasmexport wasmill:plugin/packed@0.1.0#run
func exportPacked(packed unsafe.Pointer, length uint32) unsafe.Pointer {
	call := unpack(unsafe.Slice((*byte)(packed), length))
	op := slices.Index([]string{"transform", "aggregate", "join", "process"}, instance.op)
	return respond(func() answer { return instance.run(call) }, uint32(op))
}

// The number of lists in a batch.
const batchLists = 12

func run(arguments unsafe.Pointer, count uint32, more ...[]byte) unsafe.Pointer {
	call := lists{rest: append(listsIn(wordsAt(arguments, count*2)), more...)}
	return respond(func() answer { return instance.run(call) })
}

//go:wasmexport wasmill:plugin/transform@0.1.0#run
func exportTransform(arguments unsafe.Pointer) unsafe.Pointer { return run(arguments, batchLists) }

//go:wasmexport wasmill:plugin/aggregate@0.1.0#run
func exportAggregate(arguments unsafe.Pointer) unsafe.Pointer { return run(arguments, batchLists+8) }

//go:wasmexport wasmill:plugin/join@0.1.0#run
func exportJoin(arguments unsafe.Pointer) unsafe.Pointer { return run(arguments, 2*batchLists+1) }

//go:wasmexport wasmill:plugin/process@0.1.0#run
func exportProcess(arguments unsafe.Pointer) unsafe.Pointer {
	wall := unsafe.Slice((*byte)(arguments), (batchLists+2)*8)[(batchLists+1)*8:]
	return run(arguments, batchLists+1, wall)
}

//go:wasmexport wasmill:plugin/process@0.1.0#fire
func exportFire(arguments unsafe.Pointer) unsafe.Pointer {
	call := lists{rest: listsIn(wordsAt(arguments, batchLists*2))}
	// After the batch come the domain, the time, the list of clocks and the wall time, in 8 bytes each.
	rest := unsafe.Slice((*byte)(arguments), (batchLists+4)*8)[batchLists*8:]
	timers := timersAt(long(bytesAt(word(rest, 4), word(rest, 5)), 0), long(rest, 3))
	return respond(func() answer {
		origin, out := call.batch().take(0), &Output{branches: instance.outputs}
		err := fire(instance.plugin, origin, Timer{string(origin.KeyBytes()), long(rest, 1), Domain(rest[0])}, timers, out)
		return answer{lists: out.lists(), err: err}
	})
}

//go:wasmexport wasmill:plugin/migrate@0.1.0#run
func exportMigrate(arguments unsafe.Pointer) unsafe.Pointer {
	// An optional name, the keys, the windows, the values, and two versions.
	words, cell := wordsAt(arguments, 19), ""
	if byte(words[0]) == 1 {
		cell = string(bytesAt(words[1], words[2]))
	}
	stale := lists{rest: listsIn(words[11:17])}
	return respond(func() answer {
		migrated, err := migrate(instance.plugin, cell, stale.column(), words[17], words[18])
		return answer{lists: migrated.lists(), err: err}
	})
}
