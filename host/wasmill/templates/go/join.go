package main

import "wasmill"

// Locate gives each payment its user's country. Its fields are the step's config.
type Locate struct{}

type Located struct {
	Amount  wasmill.Decimal `json:"amount"`
	Country *string         `json:"country"`
}

func (*Locate) DeclaredFields() []string { return []string{"/amount"} }

func (*Locate) Join(payment, profile *wasmill.Event) (any, error) {
	if payment == nil {
		return nil, nil
	}
	amount, err := payment.Decimal("/amount")
	located := Located{Amount: amount}
	if err == nil && profile != nil {
		err = profile.Field("/country", &located.Country)
	}
	return located, err
}

func init() { wasmill.ExportJoin(&Locate{}) }

func main() {}
