package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// knob is a tuned setting. PEER_<name> in the environment overrides it, for sweeps.
func knob(name string, tuned int) int {
	if text, ok := os.LookupEnv("PEER_" + name); ok {
		return must(strconv.Atoi(text))
	}
	return tuned
}

// job is one run of the driver. ../README.md states the contract.
type job struct {
	mode, bootstrap, topic string
	records                int
	tuned                  bool
	keys, values           [][]byte
}

func parseJob(args []string) *job {
	job := &job{mode: args[0], bootstrap: args[1], topic: args[2], records: must(strconv.Atoi(args[3])), tuned: knob("DEFAULTS", 0) == 0}
	if len(args) == 5 {
		size := must(strconv.Atoi(args[4]))
		job.keys = lines("PEER_KEYS", nil)
		job.values = lines("PEER_VALUES", bytes.Repeat([]byte("abcdefghijklmnopqrstuvwxyz"), size/26+1)[:size])
	}
	return job
}

func lines(variable string, otherwise []byte) [][]byte {
	if path, ok := os.LookupEnv(variable); ok {
		return bytes.Split(bytes.TrimSuffix(must(os.ReadFile(path)), []byte("\n")), []byte("\n"))
	}
	return [][]byte{otherwise}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

type meter struct {
	cpu  float64
	wall time.Time
}

func startMeter() meter {
	return meter{cpuSeconds(), time.Now()}
}

// report prints the JSON line, with the times if there are any.
func (meter meter) report(records int, extra string, times []time.Duration) {
	wall, cpu := time.Since(meter.wall).Seconds(), cpuSeconds()-meter.cpu
	if len(times) > 0 {
		micros := make([]int64, len(times))
		for i, spent := range times {
			micros[i] = spent.Microseconds()
		}
		extra += `,"times_us":` + string(must(json.Marshal(micros)))
	}
	status := strings.Fields(string(must(os.ReadFile("/proc/self/status"))))
	field := func(name string) int { return must(strconv.Atoi(status[slices.Index(status, name)+1])) }
	fmt.Printf(`{"records":%d,"wall_s":%.6f,"cpu_s":%.6f,"peak_rss_mb":%.1f,"threads":%d%s}`+"\n",
		records, wall, cpu, float64(field("VmHWM:"))/1024, field("Threads:"), extra)
}

// pace says when each record is due. A run that is not paced has no lead-in.
type pace struct {
	start  time.Time
	leadIn int
	// After slice records it pauses for gapMs, while other drivers have their turn.
	slice, gapMs int
}

// awaitHarness says that the driver is ready, and returns the number with which the harness lets it go on.
func awaitHarness() (number int64) {
	fmt.Println("ready")
	must(fmt.Scan(&number))
	return number
}

func agreePace(job *job) pace {
	if job.mode != "paced" && job.mode != "follow" {
		return pace{}
	}
	return pace{time.Unix(0, awaitHarness()), knob("RATE", 1000), knob("SLICE", math.MaxInt), knob("GAP_MS", 0)}
}

func (pace pace) due(number int) time.Time {
	return pace.start.Add(time.Duration(number*1000/pace.leadIn+number/pace.slice*pace.gapMs) * time.Millisecond)
}

// await sleeps in the kernel. Go's own timers round up to a millisecond, which would count against the client.
func (pace pace) await(number int) {
	for wait := time.Until(pace.due(number)); wait > 0; wait = time.Until(pace.due(number)) {
		span := syscall.NsecToTimespec(wait.Nanoseconds())
		_ = syscall.Nanosleep(&span, nil)
	}
}

// tally counts consumed records, and sums each value's length and first byte.
type tally struct {
	seen, wanted, watched, checksum int
	pace                            pace
	delays                          []time.Duration
	meter                           meter
}

func startTally(job *job) *tally {
	tally := &tally{pace: agreePace(job)}
	tally.wanted = tally.pace.leadIn + job.records
	if tally.pace.leadIn > 0 {
		tally.watched, tally.delays = tally.wanted, make([]time.Duration, 0, job.records)
	} else if os.Getenv("PEER_GROUP") != "" {
		tally.watched = 1
	}
	tally.meter = startMeter()
	return tally
}

func (tally *tally) touch(value []byte) {
	if tally.seen < tally.watched {
		if tally.seen == tally.pace.leadIn {
			tally.meter = startMeter()
		}
		if tally.pace.leadIn > 0 && tally.seen >= tally.pace.leadIn {
			tally.delays = append(tally.delays, time.Since(tally.pace.due(tally.seen)))
		}
	}
	tally.seen++
	tally.checksum += len(value) + int(value[0])
}

func (tally *tally) finish() {
	tally.meter.report(tally.seen-tally.pace.leadIn, fmt.Sprintf(`,"checksum":%d`, tally.checksum), tally.delays)
}
