// Package labelset compares sets of labels.
package labelset

// HasAll reports whether labels holds every pair of wanted.
func HasAll(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if found, ok := labels[key]; !ok || found != value {
			return false
		}
	}
	return true
}
