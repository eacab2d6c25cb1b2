package main

import (
	"testing"

	"wasmill"
)

func TestOnlyASilentUserIsReported(t *testing.T) {
	payment := func(user string, at int64) wasmill.Input {
		return wasmill.Input{Key: user, Value: 1, Timestamp: at}
	}
	reports, err := wasmill.NewHarness().Process(&Silence{AfterMillis: 10},
		payment("ada", 1), payment("bob", 2), payment("bob", 9), payment("bob", 15))
	if err != nil || len(reports) != 1 || reports[0].Key != "ada" || reports[0].Value != `{"last_seen":1}` {
		t.Fatalf("got %v, %v", reports, err)
	}
}
