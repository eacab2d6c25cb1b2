//go:build !wasip1

package wasmill

import (
	"strings"
	"testing"
)

func TestStateThatJSONWouldLoseIsRefused(t *testing.T) {
	type hidden struct{ total int }
	NewHarness()
	err := NewCell[[]hidden]("totals").Set([]hidden{{total: 1}})
	if err == nil || !strings.Contains(err.Error(), "`total`") {
		t.Fatalf("got %v", err)
	}
}

func TestAKeysEntriesAreApartFromThoseOfALongerKey(t *testing.T) {
	NewHarness()
	pages := NewKeyedMap[int]("pages")
	for index, key := range []string{"a", "a\x00", "ab"} {
		if err := pages.Put(key, "home", index); err != nil {
			t.Fatal(err)
		}
	}
	var found []Entry[int]
	for entry, err := range pages.Scan("a") {
		if err != nil {
			t.Fatal(err)
		}
		found = append(found, entry)
	}
	if len(found) != 1 || found[0] != (Entry[int]{"home", 0}) {
		t.Fatalf("got %v", found)
	}
}
