// The suite lays this file over each main package, to move the wall clock of a running process. Go reads the
// clock through the vDSO, past libfaketime, so this points the runtime at another function. That one adds the
// seconds in the file that CLOCK_OFFSET_FILE names, and leaves the monotonic clock alone, as a real jump does.

package main

/*
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static volatile int64_t *offset;

static int shifted(clockid_t clock, struct timespec *now) {
	int result = clock_gettime(clock, now);
	if (clock == CLOCK_REALTIME) now->tv_sec += *offset;
	return result;
}

static uintptr_t prepare(void) {
	const char *path = getenv("CLOCK_OFFSET_FILE");
	if (!path) return 0;
	offset = mmap(NULL, sizeof *offset, PROT_READ, MAP_SHARED, open(path, O_RDONLY | O_CLOEXEC), 0);
	if (offset == MAP_FAILED) abort();
	return (uintptr_t)shifted;
}
*/
import "C"

import _ "unsafe" // for linkname

//go:linkname readClock runtime.vdsoClockgettimeSym
var readClock uintptr

func init() {
	if shifted := C.prepare(); shifted != 0 {
		readClock = uintptr(shifted)
	}
}
