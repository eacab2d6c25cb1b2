package main

import "wasmill"

// Large keeps the large payments, in cents. Its fields are the step's config.
type Large struct {
	AtLeast wasmill.Decimal `json:"at_least"`
}

func (*Large) DeclaredFields() []string { return []string{"/amount"} }

func (l *Large) Apply(event wasmill.Event, out *wasmill.Output) error {
	amount, err := event.Decimal("/amount")
	if err != nil || amount.Cmp(l.AtLeast) < 0 {
		return err
	}
	cents, err := amount.Mul(wasmill.Int(100))
	if err != nil {
		return err
	}
	out.Emit(map[string]any{"cents": cents})
	return nil
}

func init() { wasmill.ExportTransform(&Large{}) }

func main() {}
