// This is tests/plugins/members, in Go.
package main

import (
	"cmp"
	"slices"

	"wasmill"
)

var names = wasmill.NewTable[string]("names")

type Members struct {
	Named bool `json:"named"`
}

func (m *Members) Fold(members *[]string, event wasmill.Event) (err error) {
	key, name := "?", ""
	if own := event.InputKeyBytes(); own != nil {
		key = string(own)
	}
	if m.Named {
		name, _, err = names.Get(key)
	}
	*members = append(*members, cmp.Or(name, key))
	slices.Sort(*members)
	return err
}

func init() { wasmill.ExportAggregate(&Members{}) }

func main() {}
