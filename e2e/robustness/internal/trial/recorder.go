package trial

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/e2e/robustness/internal/schedule"
)

// Recorder gives each event its moment. It is safe for concurrent use.
type Recorder struct {
	mu       sync.Mutex
	now      history.Moment
	history  history.History
	latest   map[history.Site]history.Answer
	requests int
	faults   map[schedule.Kind]int
}

func newRecorder(zones []string, lacks map[string][]string) *Recorder {
	r := &Recorder{history: history.History{Lacks: map[string][]string{}}, latest: map[history.Site]history.Answer{}, faults: map[schedule.Kind]int{}}
	for _, zone := range zones {
		r.history.Lacks[zone] = lacks[zone]
	}
	return r
}

func (r *Recorder) record(add func(h *history.History, now history.Moment)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now++
	add(&r.history, r.now)
}

// Answered records a request of a site's steady traffic.
func (r *Recorder) Answered(answer history.Answer) {
	r.record(func(h *history.History, now history.Moment) {
		if r.requests++; r.latest[answer.Site] != answer {
			r.latest[answer.Site] = answer
			answer.At = now
			h.Answers = append(h.Answers, answer)
		}
	})
}

func (r *Recorder) begin(w history.Write) (end func(history.Outcome, error)) {
	var index int
	r.record(func(h *history.History, now history.Moment) {
		w.Began = now
		index, h.Writes = len(h.Writes), append(h.Writes, w)
	})
	return func(outcome history.Outcome, err error) {
		r.record(func(h *history.History, now history.Moment) {
			if h.Writes[index].Ended, h.Writes[index].Outcome = now, outcome; err != nil {
				h.Writes[index].Error = err.Error()
			}
		})
	}
}

func (r *Recorder) sighting(s history.Sighting) {
	r.record(func(h *history.History, now history.Moment) {
		s.At = now
		h.Sightings = append(h.Sightings, s)
	})
}

func (r *Recorder) reading(s history.Sighting) {
	r.record(func(h *history.History, now history.Moment) {
		s.At = now
		h.Readings = append(h.Readings, s)
	})
}

func (r *Recorder) claim(c history.Claim) {
	r.record(func(h *history.History, now history.Moment) {
		c.At = now
		h.Claims = append(h.Claims, c)
	})
}

func (r *Recorder) note(text string) {
	r.record(func(h *history.History, now history.Moment) {
		h.Notes = append(h.Notes, history.Note{Text: time.Now().UTC().Format("15:04:05.000 ") + text, At: now})
	})
}

func (r *Recorder) noteFault(f schedule.Fault) {
	r.note("begins: " + f.String())
	r.record(func(*history.History, history.Moment) { r.faults[f.Kind]++ })
}

func (r *Recorder) end(end history.End) {
	r.record(func(h *history.History, now history.Moment) {
		for i := range end.Holdings {
			end.Holdings[i].At = now
		}
		h.End = end
	})
}

func (r *Recorder) judge(promises ...history.Promise) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.history.Judge(promises...)
}

// Judge holds the history against every promise. If it breaks one, it is saved with the logs in a folder that the error names.
func (r *Recorder) Judge(logs func() string) error {
	breaches := r.judge(history.Promises()...)
	if breaches == nil {
		return nil
	}
	r.mu.Lock()
	text, err := json.MarshalIndent(r.history, "", " ")
	r.mu.Unlock()
	folder, folderErr := os.MkdirTemp("", "kds-history-")
	if err = errors.Join(err, folderErr); err == nil {
		err = errors.Join(os.WriteFile(folder+"/history.json", text, 0o600), os.WriteFile(folder+"/log", []byte(logs()), 0o600))
	}
	return errors.Join(breaches, err, fmt.Errorf("the history and the logs are in %s", folder))
}
