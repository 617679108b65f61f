package envoyproto

import "slices"

// IsLimitStatus reports whether Envoy can give a request over a limit this status: an error that it has a name for.
func IsLimitStatus(status uint32) bool {
	return status >= 400 && status <= 417 || status >= 500 && status <= 508 ||
		slices.Contains([]uint32{421, 422, 423, 424, 426, 428, 429, 431, 510, 511}, status)
}
