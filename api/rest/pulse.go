package rest

// Pulse stays the same for as long as no resource, link or proxy of a process changes.
type Pulse struct {
	Pulse string `json:"pulse"`
}
