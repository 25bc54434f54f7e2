package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// checkKubernetes decodes each document strictly into the API's own types, those
// of the oldest release that the manifests are for. The API server's validation
// is no library, so checkPods repeats only a few of its rules.
func checkKubernetes(path string) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(core.AddToScheme(scheme), apps.AddToScheme(scheme)); err != nil {
		return err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for documents := yaml.NewYAMLReader(bufio.NewReader(file)); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		object, _, err := decoder.Decode(document, nil, nil)
		if err != nil {
			return err
		}
		switch o := object.(type) {
		case *apps.Deployment:
			err = checkPods(o.Spec.Selector, o.Spec.Template, nil)
		case *apps.StatefulSet:
			err = checkPods(o.Spec.Selector, o.Spec.Template, o.Spec.VolumeClaimTemplates)
		}
		if err != nil {
			return err
		}
	}
}

func checkPods(selector *meta.LabelSelector, pod core.PodTemplateSpec, claims []core.PersistentVolumeClaim) error {
	selects, err := meta.LabelSelectorAsSelector(selector)
	if err != nil {
		return err
	}
	if !selects.Matches(labels.Set(pod.Labels)) {
		return errors.New("the selector does not match the pod's labels")
	}
	var volumes []string
	for _, volume := range pod.Spec.Volumes {
		volumes = append(volumes, volume.Name)
	}
	for _, claim := range claims {
		volumes = append(volumes, claim.Name)
	}
	hostUsers := pod.Spec.HostUsers == nil || *pod.Spec.HostUsers
	for _, container := range pod.Spec.Containers {
		for _, mount := range container.VolumeMounts {
			if !slices.Contains(volumes, mount.Name) {
				return fmt.Errorf("no volume is named %s", mount.Name)
			}
		}
		if s := container.SecurityContext; hostUsers && s != nil && s.ProcMount != nil && *s.ProcMount == core.UnmaskedProcMount {
			return errors.New("an unmasked /proc needs hostUsers: false")
		}
	}
	return nil
}
