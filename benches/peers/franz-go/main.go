// The franz-go driver.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var ctx = context.Background()

// connect adds the tuned options to the needed ones, unless the job asks for defaults.
func connect(job *job, needed []kgo.Opt, tuned ...kgo.Opt) *kgo.Client {
	options := append(needed, kgo.SeedBrokers(job.bootstrap))
	if path, ok := os.LookupEnv("PEER_CA"); ok {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(path)))
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots, DynamicRecordSizingDisabled: true}))
	}
	if job.tuned {
		options = append(append(options, kgo.DisableClientMetrics()), tuned...)
	}
	return must(kgo.NewClient(options...))
}

func producer(job *job, lingerMs, buffered int) *kgo.Client {
	codecs := map[string]kgo.CompressionCodec{"": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression()}
	return connect(job, []kgo.Opt{kgo.DefaultProduceTopic(job.topic)},
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchCompression(codecs[os.Getenv("PEER_CODEC")]),
		kgo.ProducerLinger(time.Duration(knob("LINGER", lingerMs))*time.Millisecond), kgo.ProducerBatchMaxBytes(1_000_000),
		kgo.MaxBufferedRecords(buffered), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)))
}

func produce(job *job) {
	buffered := knob("BUFFER", 8<<20) / len(job.values[0])
	client := producer(job, 5, buffered)
	var headers []kgo.RecordHeader
	if knob("HEADERS", 0) == 1 {
		headers = []kgo.RecordHeader{{Key: "content-type", Value: []byte("application/json")}, {Key: "source", Value: []byte("checkout")}}
	}
	numbered := func(number int) kgo.Record {
		return kgo.Record{Key: job.keys[number&(len(job.keys)-1)], Value: job.values[number&(len(job.values)-1)], Headers: headers}
	}
	first := numbered(0)
	must(0, client.ProduceSync(ctx, &first).FirstErr())
	// Records are reused in chunks, so a send allocates nothing. Promises run one at a time.
	chunk := max(1, min(1024, buffered/16))
	free := make(chan []*kgo.Record, min(buffered, job.records+chunk)/chunk)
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
	pace := agreePace(job)
	meter, total := startMeter(), pace.leadIn+job.records
	for sent := 1; sent < total; {
		for _, record := range (<-free)[:min(chunk, total-sent)] {
			if pace.leadIn > 0 {
				if pace.await(sent); sent == pace.leadIn {
					meter = startMeter()
				}
			}
			*record = numbered(sent)
			client.Produce(ctx, record, promise)
			sent++
		}
	}
	must(0, client.Flush(ctx))
	meter.report(delivered-pace.leadIn, "", nil)
}

func latency(job *job) {
	client := producer(job, 0, 10_000)
	times := make([]time.Duration, job.records)
	pass := func(slice int) {
		for i := range times {
			if slice > 0 && i%slice == 0 {
				awaitHarness()
			}
			start := time.Now()
			must(0, client.ProduceSync(ctx, kgo.SliceRecord(job.values[0])).FirstErr())
			times[i] = time.Since(start)
		}
	}
	pass(0)
	meter := startMeter()
	pass(knob("SLICE", 0))
	meter.report(job.records, "", times)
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

func consume(job *job) {
	needed := []kgo.Opt{kgo.ConsumeTopics(job.topic)} // with no group, it takes every partition
	tuned := []kgo.Opt{kgo.FetchMaxBytes(int32(knob("FETCH_BYTES", 50<<20))), kgo.FetchMaxPartitionBytes(int32(knob("PARTITION_BYTES", 1<<20)))}
	if group := os.Getenv("PEER_GROUP"); job.mode == "share" {
		needed = append(needed, kgo.ShareGroup(group), kgo.ShareMaxRecords(int32(knob("POLL", 10_000))))
	} else if group != "" {
		needed = append(needed, kgo.ConsumerGroup(group))
	}
	if job.mode != "follow" {
		tuned = append(tuned, kgo.FetchMaxWait(10*time.Millisecond))
	}
	pooled := job.tuned && knob("POOL", 1) == 1
	if pooled {
		tuned = append(tuned, kgo.WithPools(make(recordPool, 256)))
	}
	tally := startTally(job)
	client := connect(job, needed, tuned...)
	for tally.seen < tally.wanted {
		fetches := client.PollFetches(ctx) // in a share group, this accepts all that the last poll gave
		must(0, fetches.Err())
		fetches.EachPartition(func(partition kgo.FetchTopicPartition) {
			for _, record := range partition.Records {
				if tally.touch(record.Value); pooled {
					record.Recycle()
				}
			}
		})
	}
	if job.mode == "share" {
		client.MarkAcks(kgo.AckAccept)
		must(0, client.FlushAcks(ctx))
	}
	tally.finish()
}

func main() {
	modes := map[string]func(*job){"produce": produce, "paced": produce, "latency": latency, "consume": consume, "follow": consume, "share": consume}
	if len(os.Args) < 5 || modes[os.Args[1]] == nil {
		log.Fatal("usage: produce|latency|paced|consume|share|follow BOOTSTRAP TOPIC RECORDS [SIZE]")
	}
	job := parseJob(os.Args[1:])
	if job.tuned {
		debug.SetGCPercent(knob("GOGC", 400))
	}
	modes[job.mode](job)
}
