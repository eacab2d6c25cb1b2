// This is `total` in Go. It stores the same JSON number, so either can replace the other.
package main

import "wasmill"

type Total struct {
	Field string `json:"field"`
}

func (t *Total) DeclaredFields() []string { return []string{t.Field} }

func (*Total) Unordered() bool { return true }

func (t *Total) Fold(total *wasmill.Decimal, event wasmill.Event) error {
	amount, _, err := event.OptionalDecimal(t.Field)
	if err != nil {
		return err
	}
	return t.Merge(total, amount)
}

func (t *Total) Subtract(total *wasmill.Decimal, event wasmill.Event) error {
	amount, _, err := event.OptionalDecimal(t.Field)
	if err == nil {
		*total, err = total.Sub(amount)
	}
	return err
}

func (*Total) Merge(total *wasmill.Decimal, later wasmill.Decimal) (err error) {
	*total, err = total.Add(later)
	return err
}

func init() { wasmill.ExportAggregate(&Total{Field: "/amount"}) }

func main() {}
