apiVersion: v2
name: kindred
description: A replicated database that speaks Google Cloud Datastore's API
type: application
version: 0.1.0
# The proxy is a native sidecar, and before 1.31 kubectl cannot wait for a pod to be made.
kubeVersion: ">=1.31.0-0"
