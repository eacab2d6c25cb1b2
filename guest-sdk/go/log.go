package wasmill

import "fmt"

// Debugf writes detail to the host's log, under the step's name. It is shown only with --verbose.
func Debugf(format string, arguments ...any) { hostLog(0, fmt.Sprintf(format, arguments...)) }

// Infof logs something worth knowing.
func Infof(format string, arguments ...any) { hostLog(1, fmt.Sprintf(format, arguments...)) }

// Warnf logs something that may be wrong.
func Warnf(format string, arguments ...any) { hostLog(2, fmt.Sprintf(format, arguments...)) }

// Errorf logs something that is wrong, though the record goes on.
func Errorf(format string, arguments ...any) { hostLog(3, fmt.Sprintf(format, arguments...)) }
