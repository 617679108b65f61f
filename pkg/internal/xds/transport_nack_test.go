package xds

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("what is shown of a NACK", func(text, shown string) { Expect(showable(text)).To(Equal(shown)) },
	Entry("a message in protobuf's form", "name: \"a\"\nusers {\n  inline_string: \"hun\\\"ter\"\n}\n: Proto constraint validation failed (pattern \"^a$\")",
		"name: \"a\"\nusers {\n  inline_string: \"***\"\n}\n: Proto constraint validation failed (pattern \"^a$\")"),
	Entry("JSON after a stray quote", `expected '"'): {"a:":["b:"],"users":{"inlineBytes":"aHVudGVy"}}`, `expected '"'): {"a:"***"b:"***"users":{"inlineBytes":"***"}}`),
	Entry("a value that is cut short", `{"password":"hunt...(truncated)`, `{"password":"***"`),
	Entry("a script", `script load error: [string "t = "hunter" x"]:1: '=' expected near '"hunter"'`, `script load error: [string ***]:1: '=' expected near ***`),
	Entry("an API key", "Duplicated credential key: 'hunter'", "Duplicated credential key: ***"),
	Entry("a key outside any field", "bad -----BEGIN PRIVATE KEY-----\nQg==", "bad [a PRIVATE KEY, redacted]"),
	Entry("a text that quotes nothing secret", "cannot bind '127.0.0.1:80': Permission denied", "cannot bind '127.0.0.1:80': Permission denied"),
)
