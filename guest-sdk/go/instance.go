package wasmill

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"
)

const (
	noRow       = -1
	placesShown = 8
)

// instance is all that lasts from one call to the next.
var instance struct {
	op        string
	plugin    any
	run       func(lists) answer
	abilities func() ([]string, error)

	inputs, outputs, fields []string
	// The one that a failure is blamed on.
	row int
}

// builtFor is the op that go.mod names. The linker sets it.
var builtFor string

// An answer has the lists of a call's result, in the order of the WIT.
type answer struct {
	lists [][]byte
	// How many rows a process has taken.
	taken int
	err   error
}

type manifest struct {
	stateVersion uint32
	abilities    []string
	from, to     []uint32
}

func export(op string, plugin any, run func(lists) answer) {
	instance.op, instance.plugin, instance.run, instance.abilities = op, plugin, run, nil
}

func start(config string, inputs, outputs []string) (own manifest, err error) {
	plugin := instance.plugin
	if instance.op != builtFor {
		name := strings.ToUpper(builtFor[:1]) + builtFor[1:]
		return own, fmt.Errorf("go.mod has `//wasmill:op %s`, so a `func init()` must call wasmill.Export%s", builtFor, name)
	}
	if reflect.TypeOf(plugin).Kind() != reflect.Pointer {
		return own, fmt.Errorf("export a pointer, such as &%s{}, so that the config can go into it", reflect.TypeOf(plugin).Name())
	}
	decoder := json.NewDecoder(strings.NewReader(config))
	decoder.DisallowUnknownFields()
	if err := errors.Join(checkMethods(plugin), decoder.Decode(plugin)); err != nil {
		return own, err
	}
	if checker, ok := plugin.(ConfigChecker); ok {
		if err := checker.CheckConfig(); err != nil {
			return own, err
		}
	}
	instance.inputs, instance.outputs = inputs, outputs
	if declarer, ok := plugin.(FieldDeclarer); ok {
		instance.fields = declarer.DeclaredFields()
	}
	if instance.abilities != nil {
		if own.abilities, err = instance.abilities(); err != nil {
			return own, err
		}
	}
	version, migrations := migrationsOf(plugin)
	own.stateVersion, own.abilities = version, append(own.abilities, "packed")
	if own.from, err = versions(migrations, false); err == nil {
		own.to, err = versions(migrations, true)
	}
	return own, err
}

// misfitting refuses a method that is meant for an optional interface, and would never be called.
func misfitting[Interface any](plugin any, method reflect.Value, wanted string) error {
	if _, fits := plugin.(Interface); method.IsValid() && !fits {
		return fmt.Errorf("%T has a method that would never be called; it needs %s", plugin, wanted)
	}
	return nil
}

// checkMethods names each one in a constant, so that the linker can still drop other methods.
func checkMethods(plugin any) error {
	value, versioned := reflect.ValueOf(plugin), "StateVersion() uint32 and Migrations() []wasmill.Migration"
	return errors.Join(
		misfitting[ConfigChecker](plugin, value.MethodByName("CheckConfig"), "CheckConfig() error"),
		misfitting[FieldDeclarer](plugin, value.MethodByName("DeclaredFields"), "DeclaredFields() []string"),
		misfitting[Versioned](plugin, value.MethodByName("StateVersion"), versioned),
		misfitting[Versioned](plugin, value.MethodByName("Migrations"), versioned),
		misfitting[TimerHandler](plugin, value.MethodByName("OnTimer"), "OnTimer(wasmill.Timer, *wasmill.Timers, *wasmill.Output) error"),
	)
}

// guarded makes a panic an error, with its places outside Go and the SDK.
func guarded(call func() error) (err error) {
	instance.row = noRow
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v%s", cause, places())
		}
	}()
	return call()
}

func places() string {
	counters, found := make([]uintptr, 64), []string{}
	frames := runtime.CallersFrames(counters[:runtime.Callers(0, counters)])
	for hasMore := true; hasMore && len(found) < placesShown; {
		var frame runtime.Frame
		frame, hasMore = frames.Next()
		owner, name, _ := strings.Cut(path.Base(frame.Function), ".")
		if name != "" && owner != "runtime" && owner != "wasmill" {
			found = append(found, fmt.Sprintf("%s:%d in %s", path.Base(frame.File), frame.Line, name))
		}
	}
	if len(found) == 0 {
		return ""
	}
	return ", at " + strings.Join(found, ", from ")
}
