// An informer's cache, overlaid with the writes that its watch has not brought back yet. Without the overlay, a key
// that runs again soon would read the old object, and repeat its write.

package main

import (
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

type object interface {
	metav1.Object
	runtime.Object
}

type objectCache[T object] struct {
	informer cache.SharedIndexInformer
	mutex    sync.Mutex
	written  map[string]T
	// The newest resourceVersion that the watch has delivered.
	seen uint64
}

// source says what to watch. An empty namespace or selector means all.
type source struct {
	client                        *rest.RESTClient
	resource, namespace, selector string
}

func keyOf(item metav1.Object) string {
	return item.GetNamespace() + "/" + item.GetName()
}

func versionOf(item metav1.Object) uint64 {
	return must(strconv.ParseUint(item.GetResourceVersion(), 10, 64))
}

// watch starts an informer, which calls `onChange` for each object that is added, changed or deleted.
func watch[T object](from source, example T, onChange func(T)) *objectCache[T] {
	listWatch := cache.NewFilteredListWatchFromClient(from.client, from.resource, from.namespace,
		func(options *metav1.ListOptions) { options.LabelSelector = from.selector })
	c := &objectCache[T]{
		informer: cache.NewSharedIndexInformer(listWatch, example, 0, cache.Indexers{}),
		written:  map[string]T{},
	}
	c.informer.SetTransform(func(item any) (any, error) {
		if typed, ok := item.(T); ok {
			typed.SetManagedFields(nil)
		}
		return item, nil
	})
	handle := func(item any) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		c.saw(item.(T))
		onChange(item.(T))
	}
	must(c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    handle,
		UpdateFunc: func(_, item any) { handle(item) },
		DeleteFunc: handle,
	}))
	go c.informer.Run(wait.NeverStop)
	return c
}

func (c *objectCache[T]) saw(item T) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.seen = max(c.seen, versionOf(item))
	if written, ok := c.written[keyOf(item)]; ok && versionOf(written) <= c.seen {
		delete(c.written, keyOf(item))
	}
}

func (c *objectCache[T]) wrote(item T) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if versionOf(item) > c.seen {
		c.written[keyOf(item)] = item
	}
}

func (c *objectCache[T]) get(key string) (T, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if written, ok := c.written[key]; ok {
		return written, true
	}
	item, _, _ := c.informer.GetStore().GetByKey(key)
	typed, ok := item.(T)
	return typed, ok
}
