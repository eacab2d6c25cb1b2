package main

import (
	"testing"

	"wasmill"
)

func TestAPaymentWithNoProfileHasNoCountry(t *testing.T) {
	payment := wasmill.Input{Key: "ada", Value: map[string]any{"amount": 30}}
	located, err := wasmill.NewHarness().Join(&Locate{}, &payment, nil)
	if err != nil || located != `{"amount":30,"country":null}` {
		t.Fatalf("got %s, %v", located, err)
	}
}
