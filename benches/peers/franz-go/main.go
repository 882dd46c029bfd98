// The franz-go driver. ../run states the contract.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var ctx = context.Background()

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

// connect adds TLS if PEER_CA names an authority.
func connect(options ...kgo.Opt) (*kgo.Client, error) {
	if path, ok := os.LookupEnv("PEER_CA"); ok {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(path)))
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots, DynamicRecordSizingDisabled: true}))
	}
	return kgo.NewClient(options...)
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// meter starts the clocks; the function it returns prints the JSON line.
func meter() func(records int, extra string) {
	cpu, wall := cpuSeconds(), time.Now()
	return func(records int, extra string) {
		wall, cpu := time.Since(wall).Seconds(), cpuSeconds()-cpu
		status := strings.Fields(string(must(os.ReadFile("/proc/self/status"))))
		field := func(name string) int { return must(strconv.Atoi(status[slices.Index(status, name)+1])) }
		fmt.Printf(`{"records":%d,"wall_s":%.6f,"cpu_s":%.6f,"peak_rss_mb":%.1f,"threads":%d%s}`+"\n",
			records, wall, cpu, float64(field("VmHWM:"))/1024, field("Threads:"), extra)
	}
}

func producer(bootstrap, topic string, linger time.Duration, buffered int) *kgo.Client {
	return must(connect(kgo.SeedBrokers(bootstrap), kgo.DefaultProduceTopic(topic), kgo.DisableClientMetrics(),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(linger), kgo.ProducerBatchMaxBytes(1_000_000), kgo.MaxBufferedRecords(buffered),
		kgo.RecordPartitioner(kgo.StickyPartitioner())))
}

func produce(bootstrap, topic string, records int, value []byte) {
	buffered := knob("BUFFER", 8<<20) / len(value)
	client := producer(bootstrap, topic, 5*time.Millisecond, buffered)
	must(0, client.ProduceSync(ctx, kgo.SliceRecord(value)).FirstErr())
	// Records are reused in chunks, so a send allocates nothing. Promises run one at a time.
	chunk := max(1, min(1024, buffered/16))
	free := make(chan []*kgo.Record, buffered/chunk)
	for range cap(free) {
		slab, pointers := make([]kgo.Record, chunk), make([]*kgo.Record, chunk)
		for i := range slab {
			pointers[i] = &slab[i]
		}
		free <- pointers
	}
	delivered, done := 1, make([]*kgo.Record, 0, chunk)
	promise := func(record *kgo.Record, err error) {
		must(0, err)
		delivered++
		if done = append(done, record); len(done) == chunk {
			free <- done
			done = make([]*kgo.Record, 0, chunk)
		}
	}
	report := meter()
	for sent := 1; sent < records; {
		for _, record := range (<-free)[:min(chunk, records-sent)] {
			*record = kgo.Record{Value: value}
			client.Produce(ctx, record, promise)
			sent++
		}
	}
	must(0, client.Flush(ctx))
	report(delivered, "")
}

func latency(bootstrap, topic string, records int, value []byte) {
	client := producer(bootstrap, topic, 0, 10_000)
	times := make([]time.Duration, records)
	pass := func() {
		for i := range times {
			start := time.Now()
			must(0, client.ProduceSync(ctx, kgo.SliceRecord(value)).FirstErr())
			times[i] = time.Since(start)
		}
	}
	pass()
	report := meter()
	pass()
	slices.Sort(times)
	us := func(percent int) float64 { return float64(times[records*percent/100]) / 1e3 }
	report(records, fmt.Sprintf(`,"p50_us":%.1f,"p99_us":%.1f`, us(50), us(99)))
}

type recordPool chan []kgo.Record

func (pool recordPool) GetRecords(n int) []kgo.Record {
	select {
	case records := <-pool:
		if cap(records) >= n {
			return records[:n]
		}
	default:
	}
	return make([]kgo.Record, n)
}

func (pool recordPool) PutRecords(records []kgo.Record) {
	select {
	case pool <- records:
	default:
	}
}

func consume(bootstrap, topic string, records int) {
	options := []kgo.Opt{kgo.SeedBrokers(bootstrap), kgo.DisableClientMetrics(), kgo.FetchMaxWait(10 * time.Millisecond),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxBytes(int32(knob("FETCH_BYTES", 50<<20))),
		kgo.FetchMaxPartitionBytes(int32(knob("PARTITION_BYTES", 1<<20)))}
	pooled := knob("POOL", 1) == 1
	if pooled {
		options = append(options, kgo.WithPools(make(recordPool, 256)))
	}
	report := meter()
	client := must(connect(append(options, kgo.ConsumeTopics(topic))...)) // no group: takes every partition
	seen, checksum := 0, 0
	for seen < records {
		fetches := client.PollFetches(ctx)
		must(0, fetches.Err())
		fetches.EachPartition(func(partition kgo.FetchTopicPartition) {
			for _, record := range partition.Records {
				seen++
				checksum += len(record.Value) + int(record.Value[0])
				if pooled {
					record.Recycle()
				}
			}
		})
	}
	report(seen, fmt.Sprintf(`,"checksum":%d`, checksum))
}

func share(bootstrap, topic string, records int) {
	options := []kgo.Opt{kgo.SeedBrokers(bootstrap), kgo.DisableClientMetrics(), kgo.FetchMaxWait(10 * time.Millisecond),
		kgo.ShareGroup(os.Getenv("PEER_GROUP") + "-0"), kgo.ShareMaxRecords(int32(knob("POLL", 10_000))), kgo.ConsumeTopics(topic)}
	pooled := knob("POOL", 1) == 1
	if pooled {
		options = append(options, kgo.WithPools(make(recordPool, 256)))
	}
	client := must(connect(options...))
	defer client.Close()
	var report func(int, string)
	seen, checksum := 0, 0
	for seen < records {
		fetches := client.PollFetches(ctx) // accepts all that the last poll gave
		must(0, fetches.Err())
		if report == nil {
			report = meter()
		}
		fetches.EachPartition(func(partition kgo.FetchTopicPartition) {
			for _, record := range partition.Records {
				seen++
				checksum += len(record.Value) + int(record.Value[0])
				if pooled {
					record.Recycle()
				}
			}
		})
	}
	client.MarkAcks(kgo.AckAccept)
	must(0, client.FlushAcks(ctx))
	report(seen, fmt.Sprintf(`,"checksum":%d`, checksum))
}

func main() {
	args := os.Args[1:]
	debug.SetGCPercent(knob("GOGC", 400))
	value := func() []byte {
		value := make([]byte, must(strconv.Atoi(args[4])))
		for i := range value {
			value[i] = byte('a' + i%26)
		}
		return value
	}
	switch {
	case len(args) == 5 && args[0] == "produce":
		produce(args[1], args[2], must(strconv.Atoi(args[3])), value())
	case len(args) == 5 && args[0] == "latency":
		latency(args[1], args[2], must(strconv.Atoi(args[3])), value())
	case len(args) == 4 && args[0] == "consume":
		consume(args[1], args[2], must(strconv.Atoi(args[3])))
	case len(args) == 4 && args[0] == "share":
		share(args[1], args[2], must(strconv.Atoi(args[3])))
	default:
		fmt.Fprintln(os.Stderr, "usage: produce|consume|share|latency BOOTSTRAP TOPIC RECORDS [SIZE]")
		os.Exit(2)
	}
}
