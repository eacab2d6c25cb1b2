package main

import "wasmill"

// Total sums each user's payments. As a Decimal, a total stays exact. Its fields are the step's config.
type Total struct{}

func (t *Total) Fold(total *wasmill.Decimal, event wasmill.Event) error {
	amount, _, err := event.OptionalDecimal("/amount")
	if err != nil {
		return err
	}
	return t.Merge(total, amount)
}

func (*Total) Merge(total *wasmill.Decimal, later wasmill.Decimal) (err error) {
	*total, err = total.Add(later)
	return err
}

func init() { wasmill.ExportAggregate(&Total{}) }

func main() {}
