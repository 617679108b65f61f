package policy

import "github.com/kds-mesh/kds/api"

// valueOr reads an optional setting.
func valueOr[T any](setting *T, fallback T) T {
	if setting == nil {
		return fallback
	}
	return *setting
}

// decimal reads a number that has been validated.
func decimal(setting api.IntOrString) float64 {
	number, _ := setting.Float()
	return number
}
