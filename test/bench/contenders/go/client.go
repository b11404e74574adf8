// Clients of the API server. They know only the core kinds and Notes, so the program is smaller than one that links
// client-go's whole clientset.

package main

import (
	"context"
	"encoding/json"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Built-in kinds are read as protobuf. Custom resources have only JSON.
var (
	coreClient = newClient("/api", corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	noteClient = newClient("/apis", noteVersion, runtime.ContentTypeJSON)
)

func newClient(path string, version schema.GroupVersion, contentType string) *rest.RESTClient {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	scheme.AddKnownTypes(noteVersion, &Note{}, &NoteList{})
	metav1.AddToGroupVersion(scheme, noteVersion)

	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.APIPath, config.GroupVersion, config.ContentType = path, &version, contentType
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.QPS = -1                  // No client-side rate limit.
	config.DisableCompression = true // On loopback, gzip only costs CPU.
	return must(rest.RESTClientFor(config))
}

type fields = map[string]any

// applyTo begins a server-side apply to the object that has the namespace and name of `note`.
func applyTo(client *rest.RESTClient, resource string, note *Note, body fields) *rest.Request {
	return client.Patch(types.ApplyPatchType).
		Namespace(note.Namespace).Resource(resource).Name(note.Name).
		Param("fieldManager", "note").Param("force", "true").
		Body(must(json.Marshal(body)))
}

// showText writes `text` to a Note's status, unless it is there already.
func showText(notes *objectCache[*Note], note *Note, text string) error {
	status := NoteStatus{Text: text, ObservedGeneration: note.Generation}
	if note.Status == status {
		return nil
	}
	stored := &Note{}
	err := applyTo(noteClient, "notes", note, fields{
		"apiVersion": noteVersion.String(),
		"kind":       "Note",
		"metadata":   fields{"name": note.Name, "namespace": note.Namespace, "uid": note.UID},
		"status":     status,
	}).SubResource("status").Do(context.Background()).Into(stored)
	if err == nil {
		notes.wrote(stored)
	}
	return err
}
