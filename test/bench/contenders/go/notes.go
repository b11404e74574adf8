// The usual job: each Note gets a ConfigMap with its text, and then a status.

package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func keepNotes(concurrency int, namespace string) {
	notes := watch(source{noteClient, "notes", namespace, ""}, &Note{}, enqueueIfEdited)
	// A child has its Note's name, so one that lost its owner reference is repaired too.
	children := watch(source{coreClient, "configmaps", namespace, ""}, &corev1.ConfigMap{},
		func(child *corev1.ConfigMap) { queue.Add(keyOf(child)) })

	serve(concurrency, notes, children.informer.HasSynced, func(note *Note) error {
		child, ok := children.get(keyOf(note))
		if !ok || child.Data["text"] != note.Spec.Text || !metav1.IsControlledBy(child, note) {
			stored, err := applyChild(note)
			if err != nil {
				return err
			}
			children.wrote(stored)
		}
		return showText(notes, note, note.Spec.Text)
	})
}

func applyChild(note *Note) (*corev1.ConfigMap, error) {
	owner := metav1.NewControllerRef(note, noteVersion.WithKind("Note"))
	stored := &corev1.ConfigMap{}
	return stored, applyTo(coreClient, "configmaps", note, fields{
		"apiVersion": "v1",
		"kind":       "ConfigMap",
		"metadata":   fields{"name": note.Name, "namespace": note.Namespace, "ownerReferences": []any{owner}},
		"data":       fields{"text": note.Spec.Text},
	}).Do(context.Background()).Into(stored)
}
