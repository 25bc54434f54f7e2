// Report reports usage with nats.go, and tries the subject that it is given too.
package main

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"
)

func main() {
	failures := make(chan error, 2)
	conn, err := nats.Connect(os.Getenv("SBX_NATS_URL"), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { failures <- err }))
	must(err)
	must(conn.Publish(os.Getenv("SBX_USAGE_SUBJECT"), []byte(`{"tokens": 350, "cost_usd": 0.0035}`)))
	reply, err := conn.Request(os.Getenv("SBX_USAGE_SUBJECT"), []byte(`{"tokens": 1}`), time.Minute)
	must(err)
	fmt.Println(string(reply.Data))
	must(conn.Publish(os.Args[1], []byte(`{"tokens": 999999}`)))
	fmt.Println(<-failures)
	_, err = conn.SubscribeSync("usage.*")
	must(err)
	fmt.Println(<-failures)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
