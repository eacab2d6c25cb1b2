package main

import (
	"testing"

	"wasmill"
)

func TestPaymentsAddUpExactly(t *testing.T) {
	payment := func(amount float64) wasmill.Input {
		return wasmill.Input{Key: "ada", Value: map[string]any{"amount": amount}}
	}
	total, err := wasmill.Fold(wasmill.NewHarness(), &Total{}, payment(0.1), payment(0.2))
	if err != nil || total != "0.3" {
		t.Fatalf("got %s, %v", total, err)
	}
}
