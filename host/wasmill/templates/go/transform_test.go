package main

import (
	"testing"

	"wasmill"
)

func TestSmallPaymentsAreDropped(t *testing.T) {
	payment := func(amount float64) wasmill.Input {
		return wasmill.Input{Value: map[string]any{"amount": amount}}
	}
	kept, err := wasmill.NewHarness().Apply(&Large{AtLeast: wasmill.Int(20)}, payment(19.99), payment(20.5))
	if err != nil || len(kept) != 1 || kept[0].Value != `{"cents":2050}` {
		t.Fatalf("got %v, %v", kept, err)
	}
}
