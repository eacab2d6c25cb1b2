package wasmill

import (
	"strings"
	"testing"
)

func parsed(t *testing.T, text string) Decimal {
	t.Helper()
	number, err := ParseDecimal(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return number
}

func TestArithmeticIsExactOrFails(t *testing.T) {
	d := func(text string) Decimal { return parsed(t, text) }
	shown := func(number Decimal, err error) string {
		if err != nil {
			return err.Error()
		}
		return number.String()
	}
	for _, each := range [][2]string{
		{shown(d("0.1").Add(d("0.2"))), "0.3"},
		{shown(d("12.50").Sub(d("1250e-2"))), "0"},
		{shown(d("19.99").Mul(Int(100))), "1999"},
		{shown(d("0.3").Div(2)), "0.15"},
		{shown(Int(1).Div(3)), "0." + strings.Repeat("3", 34)},
		{shown(d("2.345").Round(2)), "2.34"},
		{shown(d("-2.355").Round(2)), "-2.36"},
		{shown(d(strings.Repeat("7", 76)).Add(d("0.7"))), errTooLong.Error()},
		{shown(d("1e308").Add(d("1e308"))), errTooLarge.Error()},
	} {
		if each[0] != each[1] {
			t.Errorf("got %s for %s", each[0], each[1])
		}
	}
	if _, err := Int(1).Div(0); err == nil {
		t.Error("it divided by zero")
	}
}

func TestWhatIsNoNumberIsRefused(t *testing.T) {
	for _, text := range []string{"", "12 EUR", "1,5", "NaN", "0x10", "1e", "1e999999999999", "1_000", "1e-9223372036854775808"} {
		if number, err := ParseDecimal(text); err == nil {
			t.Errorf("%q gave %s", text, number)
		}
	}
}
