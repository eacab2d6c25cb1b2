package wasmill

import (
	"fmt"
	"slices"
)

// Migration says how values go between an earlier state version and the plugin's own. Values that no
// migration is for stay as they are.
type Migration struct {
	version uint32
	isDown  bool
	// Empty for accumulators.
	cell string
	// Nil if all values stay as they are, in both directions.
	convert func(stored []byte) ([]byte, error)
}

// State is a [Map], a [Cell], a [KeyedMap] or a [KeyedCell].
type State interface{ cell() string }

// Up lets the plugin be deployed over the accumulators of an earlier state version. For any
// other state, add [Migration.Of].
func Up[Old, New any](from uint32, convert func(Old) (New, error)) Migration {
	return Migration{version: from, convert: converter(convert)}
}

// Down lets the plugin be rolled back to an earlier state version.
func Down[New, Old any](to uint32, convert func(New) (Old, error)) Migration {
	return Migration{version: to, isDown: true, convert: converter(convert)}
}

// Unchanged says that values can go to and from an earlier state version as they are.
func Unchanged(version uint32) Migration { return Migration{version: version} }

// Of makes it a migration of the values in this state, in place of accumulators.
func (m Migration) Of(state State) Migration {
	m.cell = state.cell()
	return m
}

func (m Migration) convertsAccumulators() bool { return m.convert != nil && m.cell == "" }

func converter[From, To any](convert func(From) (To, error)) func([]byte) ([]byte, error) {
	return func(stored []byte) ([]byte, error) {
		var before From
		if err := decode(kindJSON, stored, &before); err != nil {
			return nil, fmt.Errorf("cannot read the stored value %.60s: %w", stored, err)
		}
		after, err := convert(before)
		if err != nil {
			return nil, err
		}
		return toStored(after)
	}
}

func migrationsOf(plugin any) (uint32, []Migration) {
	if versioned, ok := plugin.(Versioned); ok {
		return versioned.StateVersion(), versioned.Migrations()
	}
	return 1, nil
}

// versions gives those that there is a way up from, or down to.
func versions(all []Migration, isDown bool) (found []uint32, err error) {
	for _, migration := range all {
		if (migration.convert == nil || migration.isDown == isDown) && !slices.Contains(found, migration.version) {
			found = append(found, migration.version)
		}
	}
	for _, other := range all {
		if other.convert != nil && slices.Contains(found, other.version) && conversion(all, other.version, other.cell, isDown) == nil {
			return nil, fmt.Errorf("a migration for state version %d goes one way only, though others go both", other.version)
		}
	}
	return found, nil
}

func conversion(all []Migration, version uint32, cell string, isDown bool) func([]byte) ([]byte, error) {
	for _, it := range all {
		if it.convert != nil && it.version == version && it.cell == cell && it.isDown == isDown {
			return it.convert
		}
	}
	return nil
}

func migrate(plugin any, cell string, values column, source, target uint32) (column, error) {
	own, all := migrationsOf(plugin)
	convert := conversion(all, source, cell, false)
	if target != own {
		convert = conversion(all, target, cell, true)
	}
	if convert == nil {
		return values, nil
	}
	var migrated column
	for row := range values.rows() {
		stored, err := convert(values.get(row))
		if err != nil {
			return migrated, err
		}
		migrated.add(kindJSON, stored)
	}
	return migrated, nil
}
