package plain

// AccessLog writes an entry for each request or connection to a File, or else to a Collector.
// Its texts are Envoy's format strings.
type AccessLog struct {
	File      string     `json:"file,omitempty"`
	Collector *Collector `json:"collector,omitempty"`
	Entry     LogValue   `json:"entry"`
	OmitEmpty bool       `json:"omitEmpty,omitempty"`
	// Attributes describe an entry to OpenTelemetry, and Resource the proxy.
	Attributes []Attribute `json:"attributes,omitempty"`
	Resource   []Attribute `json:"resource,omitempty"`

	// Clients, if there are any, keeps the log to those that meet one.
	Clients []Client `json:"clients,omitempty"`
	// OnlyRoute and ExceptRoutes keep it to the requests of some routes, by name.
	OnlyRoute    string   `json:"onlyRoute,omitempty"`
	ExceptRoutes []string `json:"exceptRoutes,omitempty"`
}

// LogValue is an object if it has Members, a list if it has Items, and otherwise Text.
type LogValue struct {
	Text    string      `json:"text,omitempty"`
	Members []LogMember `json:"members,omitempty"`
	Items   []LogValue  `json:"items,omitempty"`
}

// LogMember is one member of an object.
type LogMember struct {
	Key   string   `json:"key"`
	Value LogValue `json:"value"`
}
