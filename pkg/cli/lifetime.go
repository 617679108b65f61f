package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/internal/meshca"
)

const day = 24 * time.Hour

// lifetime is a flag that takes Go's durations, and also days, weeks and years, as a Mesh does.
type lifetime time.Duration

func addValidForFlag(cmd *cobra.Command, usual time.Duration) *time.Duration {
	cmd.Flags().Var((*lifetime)(&usual), "valid-for", "how long the token is valid, such as 12h, 30d or 1y")
	return &usual
}

func (l *lifetime) Type() string { return "duration" }

func (l *lifetime) String() string {
	d := time.Duration(*l)
	if d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}

func (l *lifetime) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil {
		if !meshca.IsLifetime(text) {
			return errors.New("must be a duration like 12h, 30d or 1y")
		}
		d = meshca.Lifetime(text, 0)
	}
	*l = lifetime(d)
	return nil
}
