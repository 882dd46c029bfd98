// franz-go, as the other party in the live tests. KAFKA_BOOTSTRAP names the cluster, and SCRAM_USER whom to log in as.
//
//	write TOPIC ACKS              sends each line of the input to partition 0, in the codec that CODEC names; ACKS may be "transaction"
//	read TOPIC COUNT GROUP        prints that many values, in a group unless its name is "-"
//	member TOPIC GROUP ASSIGNOR   prints each record's partition and offset until it is killed
//	sign HOST AGENT TOKEN         prints the time and the payload of an MSK IAM login
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func connect(options []kgo.Opt) *kgo.Client {
	if user, isSet := os.LookupEnv("SCRAM_USER"); isSet {
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: user + "-secret"}.AsSha256Mechanism()))
	}
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP"), ",")...))...)
	check(err)
	return client
}

func write(topic string, acks string) {
	options := []kgo.Opt{kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner())}
	if acks == "0" {
		options = append(options, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	}
	if acks == "transaction" {
		options = append(options, kgo.TransactionalID(topic))
	}
	codecs := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	if codec, isSet := codecs[os.Getenv("CODEC")]; isSet {
		options = append(options, kgo.ProducerBatchCompression(codec))
	}
	client := connect(options)
	defer client.Close()
	if acks == "transaction" {
		check(client.BeginTransaction())
		defer func() { check(client.EndTransaction(context.Background(), kgo.TryCommit)) }()
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		client.Produce(context.Background(), kgo.StringRecord(lines.Text()), func(_ *kgo.Record, err error) { check(err) })
	}
	check(client.Flush(context.Background()))
}

func read(topic string, count int, group string) {
	options := []kgo.Opt{kgo.ConsumeTopics(topic)}
	if group != "-" {
		options = append(options, kgo.ConsumerGroup(group))
	}
	client := connect(options)
	defer client.Close()
	for count > 0 {
		fetches := client.PollFetches(context.Background())
		check(fetches.Err())
		for _, record := range fetches.Records() {
			fmt.Println(string(record.Value))
			count--
		}
	}
	if group != "-" {
		check(client.CommitUncommittedOffsets(context.Background()))
	}
}

func member(topic string, group string, assignor string) {
	balancers := map[string]kgo.GroupBalancer{
		"range":              kgo.RangeBalancer(),
		"cooperative-sticky": kgo.CooperativeStickyBalancer(),
	}
	client := connect([]kgo.Opt{
		kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group),
		kgo.Balancers(balancers[assignor]),
		kgo.HeartbeatInterval(200 * time.Millisecond),
		kgo.FetchMaxWait(500 * time.Millisecond),
	})
	for {
		fetches := client.PollFetches(context.Background())
		// It reports a join that a rebalance has overtaken, and then joins again by itself.
		if err := fetches.Err(); !errors.Is(err, kerr.IllegalGeneration) {
			check(err)
		}
		fetches.EachRecord(func(record *kgo.Record) { fmt.Println(record.Partition, record.Offset) })
	}
}

func sign(host string, agent string, token string) {
	auth := aws.Auth{AccessKey: "AKIDEXAMPLE", SecretKey: "se/cr+et", SessionToken: token, UserAgent: agent}
	for {
		before := time.Now().Unix()
		_, payload, err := auth.AsManagedStreamingIAMMechanism().Authenticate(context.Background(), host+":9098")
		check(err)
		if time.Now().Unix() == before {
			fmt.Print(before, " ", string(payload))
			return
		}
	}
}

func main() {
	switch os.Args[1] {
	case "write":
		write(os.Args[2], os.Args[3])
	case "sign":
		sign(os.Args[2], os.Args[3], os.Args[4])
	case "member":
		member(os.Args[2], os.Args[3], os.Args[4])
	default:
		count, err := strconv.Atoi(os.Args[3])
		check(err)
		read(os.Args[2], count, os.Args[4])
	}
}
