// Package pgserver runs a throwaway PostgreSQL server on loopback, for tests and the benchmark.
package pgserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kds-mesh/kds/internal/checkout"
	"github.com/kds-mesh/kds/internal/child"
	"github.com/kds-mesh/kds/internal/freeport"
)

const startTimeout = time.Minute

// Server is for one goroutine.
type Server struct {
	// Address is its HOST:PORT, and Password that of the user kds.
	Address, Password string

	bin, dir string
	ports    freeport.Picker
	// owner is nil unless this process is root, as which PostgreSQL does not run.
	owner   *syscall.Credential
	command *exec.Cmd
	exited  <-chan struct{}
}

// New makes a cluster in a temporary folder, and starts it.
func New() (*Server, error) {
	return create(rand.Text(), func(s *Server) *exec.Cmd {
		return s.program("initdb", "--pgdata=data", "--username=kds", "--pwfile=password", "--auth=password", "--no-sync", "--no-locale", "--encoding=UTF8")
	})
}

// NewStandby starts a server that follows this one until pg_promote().
func (s *Server) NewStandby() (*Server, error) {
	return create(s.Password, func(standby *Server) *exec.Cmd {
		return standby.program("pg_basebackup", "--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname="+s.URL("postgres"))
	})
}

// create takes the command that fills the folder "data".
func create(password string, filling func(*Server) *exec.Cmd) (_ *Server, err error) {
	root, err := checkout.Root()
	if err != nil {
		return nil, err
	}
	find := exec.Command(filepath.Join(root, "tools", "find-postgres.sh"))
	find.Stderr = os.Stderr
	bin, err := find.Output()
	if err != nil {
		return nil, fmt.Errorf("find PostgreSQL: %w", err)
	}
	s := &Server{Password: password, bin: strings.TrimSpace(string(bin))}
	address, err := s.ports.Pick()
	if err != nil {
		return nil, err
	}
	s.Address = address.String()
	if s.dir, err = os.MkdirTemp("", "kds-postgres-"); err != nil {
		return nil, err
	}
	if err = s.fill(filling); err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) fill(filling func(*Server) *exec.Cmd) error {
	passwordFile := filepath.Join(s.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(s.Password), 0o600); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return err
		}
		uid, _ := strconv.Atoi(nobody.Uid) // both are numbers on Unix
		gid, _ := strconv.Atoi(nobody.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		if err := errors.Join(os.Chown(s.dir, uid, gid), os.Chown(passwordFile, uid, gid)); err != nil {
			return err
		}
	}
	command := filling(s)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command.Path, err, output)
	}
	return nil
}

func (s *Server) program(name string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(s.bin, name), args...)
	command.Dir, command.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return command
}

// Start starts the server again after Crash, and waits until it answers.
func (s *Server) Start() error {
	logPath := filepath.Join(s.dir, "log")
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close() //nolint:errcheck // only the server writes to it
	host, port, _ := strings.Cut(s.Address, ":")
	command := s.program("postgres", "-D", "data", "-h", host, "-p", port, "-c", "unix_socket_directories=", "-c", "shared_buffers=32MB")
	command.Stdout, command.Stderr = log, log
	exited, err := child.Start(command)
	if err != nil {
		return err
	}
	s.command, s.exited = command, exited
	for deadline := time.After(startTimeout); ; {
		if err = s.Exec("postgres", "SELECT"); err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		said, _ := os.ReadFile(logPath) // empty if unreadable
		return fmt.Errorf("PostgreSQL does not answer: %w: %s", err, said)
	}
}

// Crash stops the server without a checkpoint, so that its next start recovers from the log.
func (s *Server) Crash() {
	if s.command != nil {
		_ = s.command.Process.Signal(syscall.SIGQUIT) // fails if it has ended
		<-s.exited
	}
}

// Close stops the server and removes its data.
func (s *Server) Close() error {
	s.Crash()
	s.ports.Close()
	return os.RemoveAll(s.dir)
}

// NewDatabase creates an empty database, and returns its name.
func (s *Server) NewDatabase() (string, error) {
	name := "kds_" + strings.ToLower(rand.Text()[:8])
	return name, s.Exec("postgres", "CREATE DATABASE "+name)
}

// URL returns that of a database.
func (s *Server) URL(database string) string { return s.URLThrough(s.Address, database) }

// URLThrough is URL for a proxy in front of the server.
func (s *Server) URLThrough(address, database string) string {
	return "postgres://kds:" + s.Password + "@" + address + "/" + database + "?sslmode=disable"
}

// Exec runs statements in a database.
func (s *Server) Exec(database, statements string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.URL(database))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statements)
	return errors.Join(err, conn.Close(ctx))
}
