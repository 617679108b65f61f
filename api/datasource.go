package api

import (
	"encoding/json"
	"strings"
)

// DataSource gives bytes in place, or names the Secret that holds them.
type DataSource struct {
	Secret       string `json:"secret,omitempty"`
	Inline       []byte `json:"inline,omitzero"`
	InlineString string `json:"inlineString,omitempty"`
}

func (s DataSource) check(f field) {
	if count(s.Secret != "", s.Inline != nil, s.InlineString != "") != 1 {
		f.warnf("should set exactly one of secret, inline and inlineString")
	}
}

// inlineText is all that the source holds in place.
func (s *DataSource) inlineText() string {
	if s == nil {
		return ""
	}
	return string(s.Inline) + s.InlineString
}

// KeySource says where a control plane reads a key or a certificate. Type names the one field that is set.
type KeySource struct {
	Type           string       `json:"type" enum:"File,Secret,EnvVar,InsecureInline"`
	File           *KeyFile     `json:"file,omitempty"`
	EnvVar         *KeyVariable `json:"envVar,omitempty"`
	InsecureInline *InlinePEM   `json:"insecureInline,omitempty"`
	SecretRef      *SecretRef   `json:"secretRef,omitempty"`
}

// KeyFile is a file on the control plane's host.
type KeyFile struct {
	Path string `json:"path"`
}

// KeyVariable is a variable in the control plane's environment.
type KeyVariable struct {
	Name string `json:"name"`
}

// InlinePEM is PEM text within a resource.
type InlinePEM struct {
	Value string `json:"value"`
}

// SecretRef names a Secret of the same mesh.
type SecretRef struct {
	Kind string `json:"kind" enum:"Secret"`
	Name string `json:"name"`
}

func (s *KeySource) inlineText() string {
	if s == nil || s.InsecureInline == nil {
		return ""
	}
	return s.InsecureInline.Value
}

func checkKeySource(f field, s *KeySource) {
	if s == nil {
		f.invalidf("is required")
		return
	}
	checkVariant(f, s.Type,
		variant{"File", "file", s.File != nil},
		variant{"EnvVar", "envVar", s.EnvVar != nil},
		variant{"InsecureInline", "insecureInline", s.InsecureInline != nil},
		variant{"Secret", "secretRef", s.SecretRef != nil},
	)
	switch {
	case s.Type == "File" && s.File != nil:
		if !strings.HasPrefix(s.File.Path, "/") || strings.Contains(s.File.Path, "..") {
			f.at("file").at("path").invalidf("must be an absolute path without \"..\"")
		}
	case s.Type == "EnvVar" && s.EnvVar != nil:
		checkRequired(f.at("envVar").at("name"), s.EnvVar.Name)
	case s.Type == "InsecureInline" && s.InsecureInline != nil:
		checkRequired(f.at("insecureInline").at("value"), s.InsecureInline.Value)
	case s.Type == "Secret" && s.SecretRef != nil:
		checkRequired(f.at("secretRef").at("name"), s.SecretRef.Name)
	}
}

// Extension hands a resource to a plugin of the control plane.
type Extension struct {
	Type   string          `json:"type" nonempty:"true"`
	Config json.RawMessage `json:"config,omitempty"`
}

func (e *Extension) holdsSecret() bool { return e != nil && privateKeyPattern.Match(e.Config) }
