apiVersion: v2
name: bailiff
description: Confines the pods of a RuntimeClass, and records what they do
version: 0.1.0
appVersion: 0.1.0
# For the admission policy.
kubeVersion: ">= 1.30.0-0"
