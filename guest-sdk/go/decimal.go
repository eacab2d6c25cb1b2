package wasmill

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// The limits and the spelling are those of the host's own numbers.
const (
	textBytesMax   = 2000
	placesMax      = 400
	zerosMax       = 38
	quotientDigits = 34
	// A coefficient with so few bits has at most 76 digits.
	alwaysFitsBits = 252
)

var (
	errTooLarge = errors.New("the number is too large")
	errTooLong  = errors.New("the number has too many digits to be exact")
	zero, ten   = new(big.Int), big.NewInt(10)
)

// Decimal is an exact number of up to 76 significant digits, which is stored and emitted as a JSON
// number. Its zero value is 0, and no method changes it. What would lose a digit is an error.
// Equal numbers are written alike, so 12.50 becomes 12.5.
type Decimal struct {
	// It forbids ==, which would compare pointers.
	_           [0]func()
	coefficient *big.Int
	places      int
}

// Int gives a whole number as a Decimal.
func Int(whole int64) Decimal { return Decimal{coefficient: big.NewInt(whole)} }

// ParseDecimal reads a number such as "19.99" or "-1e6".
func ParseDecimal(text string) (Decimal, error) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return Int(whole), nil
	}
	numeral, power, hasPower := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "e")
	whole, fraction, _ := strings.Cut(numeral, ".")
	exponent, err := strconv.Atoi(power)
	if len(text) > textBytesMax || errors.Is(err, strconv.ErrRange) || exponent > textBytesMax || exponent < -textBytesMax {
		return Decimal{}, fmt.Errorf("%.60s is too large, or has too many digits", text)
	}
	coefficient, ok := new(big.Int).SetString(whole+fraction, 10)
	if !ok || (hasPower && err != nil) || strings.ContainsAny(fraction, "+-") {
		return Decimal{}, fmt.Errorf("%.60q is not a number", text)
	}
	return normalized(coefficient, len(fraction)-exponent)
}

// normalized may change the coefficient.
func normalized(coefficient *big.Int, places int) (Decimal, error) {
	coefficient, places = shifted(coefficient, -places), max(places, 0)
	for places > 0 && coefficient.Bit(0) == 0 {
		quotient, rest := new(big.Int).QuoRem(coefficient, ten, new(big.Int))
		if rest.Sign() != 0 {
			break
		}
		coefficient, places = quotient, places-1
	}
	if err := misfit(coefficient, places); err != nil {
		return Decimal{}, err
	}
	return Decimal{coefficient: coefficient, places: places}, nil
}

// misfit says why the host could not hold a number in its two terms of 128 bits.
func misfit(coefficient *big.Int, places int) error {
	if coefficient.BitLen() <= alwaysFitsBits && places <= placesMax {
		return nil
	}
	size := new(big.Int).Abs(coefficient)
	if size.Cmp(shifted(big.NewInt(17976931348623158), 292+places)) > 0 {
		return errTooLarge
	}
	digits := strings.TrimRight(size.String(), "0")
	unit := shifted(big.NewInt(1), len(digits)-38)
	size.SetString(digits, 10)
	rest := size.Mod(size, unit)
	if places > placesMax || (rest.BitLen() > 127 && new(big.Int).Sub(unit, rest).BitLen() > 127) {
		return errTooLong
	}
	return nil
}

// shifted multiplies by a power of ten, if that is above 1.
func shifted(whole *big.Int, by int) *big.Int {
	if by <= 0 {
		return whole
	}
	power := new(big.Int).Exp(ten, big.NewInt(int64(by)), nil)
	return power.Mul(power, whole)
}

// divided takes a positive divisor. A half goes to the even neighbour.
func divided(dividend, divisor *big.Int) *big.Int {
	quotient, rest := new(big.Int).QuoRem(dividend, divisor, new(big.Int))
	if order := rest.Lsh(rest, 1).CmpAbs(divisor); order > 0 || (order == 0 && quotient.Bit(0) == 1) {
		quotient.Add(quotient, big.NewInt(int64(dividend.Sign())))
	}
	return quotient
}

// at gives the coefficient for at least as many places as the number has. It must not be changed.
func (d Decimal) at(places int) *big.Int {
	if d.coefficient == nil {
		return zero
	}
	return shifted(d.coefficient, places-d.places)
}

// Add gives the exact sum.
func (d Decimal) Add(term Decimal) (Decimal, error) {
	places := max(d.places, term.places)
	return normalized(new(big.Int).Add(d.at(places), term.at(places)), places)
}

// Sub gives the exact difference.
func (d Decimal) Sub(term Decimal) (Decimal, error) {
	places := max(d.places, term.places)
	return normalized(new(big.Int).Sub(d.at(places), term.at(places)), places)
}

// Mul gives the exact product.
func (d Decimal) Mul(factor Decimal) (Decimal, error) {
	return normalized(new(big.Int).Mul(d.at(0), factor.at(0)), d.places+factor.places)
}

// Div divides by a count, as the built-in mean does. Unless that divides evenly, the quotient is
// rounded to 34 significant digits, half to even. A count of zero is an error.
func (d Decimal) Div(count int64) (Decimal, error) {
	if count == 0 {
		return Decimal{}, errors.New("a number is divided by zero")
	}
	dividend, divisor := new(big.Int).Set(d.at(0)), big.NewInt(count)
	if count < 0 {
		dividend.Neg(dividend)
		divisor.Neg(divisor)
	}
	quotient, rest := new(big.Int).QuoRem(dividend, divisor, new(big.Int))
	if rest.Sign() == 0 && misfit(quotient, d.places) == nil {
		return normalized(quotient, d.places)
	}
	spare := len(divisor.String())
	length := len(quotient.Quo(shifted(new(big.Int).Abs(dividend), spare), divisor).String()) - spare
	shift := min(quotientDigits-length, placesMax-d.places)
	return normalized(divided(shifted(dividend, shift), shifted(divisor, -shift)), d.places+shift)
}

// Round leaves at most so many digits after the point. A half goes to the even neighbour.
func (d Decimal) Round(places int) (Decimal, error) {
	if places >= d.places {
		return d, nil
	}
	return normalized(divided(d.at(0), shifted(big.NewInt(1), d.places-places)), places)
}

// Cmp gives -1, 0 or 1, as the number is less than, equal to or greater than the other.
func (d Decimal) Cmp(other Decimal) int {
	places := max(d.places, other.places)
	return d.at(places).Cmp(other.at(places))
}

// Min gives the lesser of the two.
func (d Decimal) Min(other Decimal) Decimal {
	if d.Cmp(other) <= 0 {
		return d
	}
	return other
}

// Max gives the greater of the two.
func (d Decimal) Max(other Decimal) Decimal {
	if d.Cmp(other) >= 0 {
		return d
	}
	return other
}

// Float64 gives the nearest float.
func (d Decimal) Float64() float64 {
	nearest, _ := strconv.ParseFloat(d.String(), 64)
	return nearest
}

// String gives the number as it is written in JSON.
func (d Decimal) String() string {
	var text string
	if coefficient := d.at(0); coefficient.IsInt64() {
		text = strconv.FormatInt(coefficient.Int64(), 10)
	} else {
		text = coefficient.String()
	}
	digits := strings.TrimPrefix(text, "-")
	switch bare := strings.TrimRight(text, "0"); {
	case d.places == 0 && len(text)-len(bare) > zerosMax:
		return bare + "e" + strconv.Itoa(len(text)-len(bare))
	case d.places == 0:
		return text
	case d.places-len(digits) > zerosMax:
		return text + "e-" + strconv.Itoa(d.places)
	}
	padded := strings.Repeat("0", max(d.places+1-len(digits), 0)) + digits
	point := len(padded) - d.places
	return text[:len(text)-len(digits)] + padded[:point] + "." + padded[point:]
}

// MarshalJSON writes a JSON number with every digit.
func (d Decimal) MarshalJSON() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalJSON reads a JSON number, or a string that holds one. A null leaves the number as it is.
func (d *Decimal) UnmarshalJSON(json []byte) (err error) {
	if text := string(json); text != "null" {
		*d, err = ParseDecimal(strings.TrimSuffix(strings.TrimPrefix(text, `"`), `"`))
	}
	return err
}
