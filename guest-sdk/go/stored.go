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
	// hasInterface is whether a part of it may be of any type.
	hasInterface bool
}

var forms = map[reflect.Type]*form{reflect.TypeFor[Decimal](): {}}

func formOf(t reflect.Type) form {
	if known := forms[t]; known != nil {
		return *known
	}
	// A type may hold itself.
	own := &form{isShared: true, hasInterface: true}
	forms[t] = own
	if t.Kind() != reflect.Pointer && writesItself(t) {
		own.loss = eclipse(t)
		return *own
	}
	switch t.Kind() {
	case reflect.Interface:
	case reflect.Pointer, reflect.Slice, reflect.Map:
		part := formOf(t.Elem())
		own.loss, own.hasInterface = part.loss, part.hasInterface
	case reflect.Array:
		*own = formOf(t.Elem())
	case reflect.Struct:
		*own = formOfFields(t)
	default:
		*own = form{}
	}
	return *own
}

func writesItself(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// eclipse refuses a struct that an embedded field would write as if it had no others.
func eclipse(t reflect.Type) error {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return nil
	}
	for index := range t.NumField() {
		if field := t.Field(index); field.Anonymous && writesItself(field.Type) {
			return fmt.Errorf("only the embedded %s of %s would be stored; give that field a name", field.Type, t)
		}
	}
	return nil
}

func formOfFields(t reflect.Type) (all form) {
	for index := range t.NumField() {
		field := t.Field(index)
		own := formOf(field.Type)
		all.isShared, all.hasInterface = all.isShared || own.isShared, all.hasInterface || own.hasInterface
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
