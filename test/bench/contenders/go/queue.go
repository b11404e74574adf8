// client-go's work queue, and the goroutines that serve it.

package main

import (
	"log"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Only a key that fails is delayed. The default limiter would also cap the retries of all keys together.
var queue = workqueue.NewTypedRateLimitingQueue(
	workqueue.NewTypedItemExponentialFailureRateLimiter[string](5*time.Millisecond, 1000*time.Second))

// enqueueIfEdited passes over the event that the controller's own write of a status causes.
func enqueueIfEdited(note *Note) {
	if note.Status.ObservedGeneration != note.Generation {
		queue.Add(keyOf(note))
	}
}

// serve waits for both caches, runs every Note once, and then runs whatever is queued. It never returns.
func serve(concurrency int, notes *objectCache[*Note], othersSynced cache.InformerSynced, reconcile func(*Note) error) {
	cache.WaitForCacheSync(wait.NeverStop, notes.informer.HasSynced, othersSynced)
	for _, key := range notes.informer.GetStore().ListKeys() {
		queue.Add(key)
	}
	run := func(key string) error {
		if note, ok := notes.get(key); ok {
			return reconcile(note)
		}
		return nil
	}
	for worker := 0; worker < concurrency; worker++ {
		go func() {
			for {
				key, _ := queue.Get()
				if err := run(key); err != nil {
					log.Print(err)
					queue.AddRateLimited(key)
				} else {
					queue.Forget(key)
				}
				queue.Done(key)
			}
		}()
	}
	select {}
}
