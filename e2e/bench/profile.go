package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"
)

// profile has a control plane record its CPU for the coming while, and then its heap, if -profiles asks for it.
// The scenario's end waits for that.
func (s *system) profile(ctx context.Context, c *controlPlane, name string, length time.Duration) {
	if s.profiles == "" {
		return
	}
	done := make(chan struct{})
	s.stops = append(s.stops, func() { <-done })
	go func() {
		defer close(done)
		s.saveProfile(ctx, fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", c.url, length.Seconds()), name+".cpu")
		s.saveProfile(ctx, c.url+"/debug/pprof/heap", name+".heap")
	}()
}

func (s *system) saveProfile(ctx context.Context, url, file string) {
	profile, err := get(ctx, url)
	if err == nil {
		err = os.MkdirAll(s.profiles, 0o700)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(s.profiles, file), []byte(profile), 0o600)
	}
	if err != nil {
		log.Printf("no profile %s: %v", file, err)
	}
}
