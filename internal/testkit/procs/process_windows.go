package procs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// joinJob puts this process in a job that Windows kills when its one handle, ours,
// is closed. Children inherit the job.
var joinJob = sync.OnceValue(func() error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	return windows.AssignProcessToJobObject(job, windows.CurrentProcess())
})

// startTied starts cmd so that it dies with this process, however that ends.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	if err := joinJob(); err != nil {
		return nil, err
	}
	return func() {}, cmd.Start()
}

var errNoSignals = fmt.Errorf("%w on Windows, which has no such signal", errors.ErrUnsupported)

func terminate(*os.Process) error { return errNoSignals }
func freeze(*os.Process) error    { return errNoSignals }
func thaw(*os.Process) error      { return errNoSignals }
