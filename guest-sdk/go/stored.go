package wasmill

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
)

// A form is what the type of a stored value allows.
type form struct {
	// loss is why JSON would not hold all of such a value.
	loss error
	// isShared is whether a copy of one may share memory that can be changed.
	isShared bool
}

var forms = map[reflect.Type]*form{reflect.TypeFor[Decimal](): {}}

func formOf(t reflect.Type) form {
	if known := forms[t]; known != nil {
		return *known
	}
	// A type may hold itself.
	own := &form{isShared: true}
	forms[t] = own
	if pointer := reflect.PointerTo(t); pointer.Implements(reflect.TypeFor[json.Marshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return *own
	}
	switch t.Kind() {
	case reflect.Interface:
	case reflect.Pointer, reflect.Slice, reflect.Map:
		own.loss = formOf(t.Elem()).loss
	case reflect.Array:
		*own = formOf(t.Elem())
	case reflect.Struct:
		*own = formOfFields(t)
	default:
		own.isShared = false
	}
	return *own
}

func formOfFields(t reflect.Type) (all form) {
	for index := range t.NumField() {
		field := t.Field(index)
		own := formOf(field.Type)
		all.isShared = all.isShared || own.isShared
		switch {
		case field.Tag.Get("json") == "-" || all.loss != nil:
		case !field.IsExported() && !field.Anonymous:
			all.loss = fmt.Errorf("the field `%s` of %s would not be stored; give it a capital letter", field.Name, t)
		default:
			all.loss = own.loss
		}
	}
	return all
}

// toStored takes the value's address, so that methods on pointers count.
func toStored[V any](value V) ([]byte, error) {
	if err := formOf(reflect.TypeFor[V]()).loss; err != nil {
		return nil, err
	}
	return toJSON(&value)
}
