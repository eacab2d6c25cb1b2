//go:build !wasip1

package wasmill_test

import (
	"testing"

	"wasmill"
)

type Account struct {
	Balance wasmill.Decimal `json:"balance"`
}

var accounts = wasmill.NewMap[Account]("accounts")

// Wallet is the example in docs/deploying.md.
type Wallet struct{}

func (*Wallet) StateVersion() uint32 { return 2 }

func (*Wallet) Migrations() []wasmill.Migration {
	return []wasmill.Migration{
		wasmill.Up(1, func(sum wasmill.Decimal) (Account, error) { return Account{Balance: sum}, nil }).Of(accounts),
		wasmill.Down(1, func(account Account) (wasmill.Decimal, error) { return account.Balance, nil }).Of(accounts),
	}
}

func TestANamedStateIsMigratedUpAndDown(t *testing.T) {
	harness := wasmill.NewHarness()
	up, err := harness.Migrate(&Wallet{}, accounts, 1, 2, "12.05")
	if err != nil || up != `{"balance":12.05}` {
		t.Fatalf("got %s, %v", up, err)
	}
	down, err := harness.Migrate(&Wallet{}, accounts, 2, 1, up)
	if err != nil || down != "12.05" {
		t.Fatalf("got %s, %v", down, err)
	}
}
