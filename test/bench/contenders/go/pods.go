// The job of `shared-pods`: each of a team's Notes shows the status message of the Pod that has its name.

package main

import corev1 "k8s.io/api/core/v1"

// If `selected`, the API server sends only the team's Pods. Otherwise it sends all, and the handler filters them.
func followPods(concurrency int, team string, selected bool) {
	selector := "team=" + team
	podSource := source{coreClient, "pods", "", ""}
	if selected {
		podSource.selector = selector
	}
	notes := watch(source{noteClient, "notes", "", selector}, &Note{}, enqueueIfEdited)
	pods := watch(podSource, &corev1.Pod{}, func(pod *corev1.Pod) {
		if pod.Labels["team"] == team {
			queue.Add(keyOf(pod))
		}
	})

	serve(concurrency, notes, pods.informer.HasSynced, func(note *Note) error {
		text := ""
		if pod, ok := pods.get(keyOf(note)); ok {
			text = pod.Status.Message
		}
		return showText(notes, note, text)
	})
}
