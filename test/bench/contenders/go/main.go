// The benchmark's controllers in Go, on client-go's informers and work queue. They do what informer.mjs and
// pod-informer.mjs do, and take the same variables.
//
// Usage: controller CONCURRENCY notes|all-pods|selected-pods
package main

import (
	"log"
	"os"
	"strconv"
)

func main() {
	concurrency := must(strconv.Atoi(os.Args[1]))
	switch job := os.Args[2]; job {
	case "notes":
		keepNotes(concurrency, os.Getenv("WATCH_NAMESPACE"))
	case "all-pods", "selected-pods":
		followPods(concurrency, os.Getenv("TEAM"), job == "selected-pods")
	default:
		log.Fatalf("there is no job named %q", job)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
