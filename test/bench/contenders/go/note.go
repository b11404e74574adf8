// The Note kind as Go types, which decode faster and take less memory than unstructured objects.

package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var noteVersion = schema.GroupVersion{Group: "bench.example.com", Version: "v1"}

type Note struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              NoteSpec   `json:"spec"`
	Status            NoteStatus `json:"status"`
}

type NoteSpec struct {
	Text string `json:"text"`
}

type NoteStatus struct {
	Text               string `json:"text"`
	ObservedGeneration int64  `json:"observedGeneration"`
}

type NoteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Note `json:"items"`
}

func (note *Note) DeepCopyObject() runtime.Object {
	copied := *note
	note.ObjectMeta.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

func (list *NoteList) DeepCopyObject() runtime.Object {
	copied := &NoteList{TypeMeta: list.TypeMeta, ListMeta: *list.ListMeta.DeepCopy()}
	for index := range list.Items {
		copied.Items = append(copied.Items, *list.Items[index].DeepCopyObject().(*Note))
	}
	return copied
}
