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

func TestAnEmbeddedDecimalMayNotHideOtherFields(t *testing.T) {
	type Mean struct {
		Decimal
		Count int64
	}
	NewHarness()
	if err := NewCell[*Mean]("mean").Set(&Mean{}); err == nil || !strings.Contains(err.Error(), "give that field a name") {
		t.Fatalf("got %v", err)
	}
}

func TestANumberOfNoDeclaredTypeKeepsItsDigits(t *testing.T) {
	const exact = `{"Parts":{"id":9007199254740993,"share":0.10000000000000000001}}`
	var value struct{ Parts map[string]any }
	if err := decode(kindJSON, []byte(exact), &value); err != nil {
		t.Fatal(err)
	}
	if stored, err := toStored(value); err != nil || string(stored) != exact {
		t.Fatalf("got %s, %v", stored, err)
	}
}

func TestAKeyThatIsNotTextIsNoString(t *testing.T) {
	if key, err := (Input{Key: "\xff"}).Event().Key(); err == nil {
		t.Fatalf("got %q", key)
	}
}

type forgetful struct{}

func (forgetful) Process(event Event, timers *Timers, _ *Output) error {
	timers.Set(EventTime, event.Timestamp(), "a")
	return nil
}

func TestATimerWithNoHandlerFails(t *testing.T) {
	if _, err := NewHarness().Process(forgetful{}, Input{Key: "a"}); err == nil || !strings.Contains(err.Error(), "OnTimer") {
		t.Fatalf("got %v", err)
	}
}
