apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: bailiff
  labels: {{ include "bailiff.labels" . }}
handler: bailiff
scheduling:
  nodeSelector: {{ toJson .Values.nodeSelector }}
