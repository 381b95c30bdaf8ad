{{- $containers := .Values.settings.containers | default dict }}
{{- if or (hasKey .Values.settings "metrics") (hasKey $containers "policy") (hasKey $containers "choices") }}
{{- fail "settings cannot have metrics, containers.policy or containers.choices; use the values metrics, defaultPolicy and choices" }}
{{- end }}
{{- $choices := kindIs "slice" .Values.choices | ternary .Values.choices (keys .Values.policies | sortAlpha) }}
{{- $own := dict "version" 1
  "containers" (dict "policy" .Values.defaultPolicy "choices" $choices)
  "metrics" (dict "listen" (printf "@NODE_IP@:%d" (int .Values.metrics.port))) }}
# One ConfigMap has the settings and the policies, so that a node never sees half of a change.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ include "bailiff.labels" . }}
data:
  settings: {{ mergeOverwrite (deepCopy .Values.settings) $own | toYaml | printf "%s\n" | quote }}
  {{- range $name, $policy := .Values.policies }}
  {{ $name }}.yaml: {{ kindIs "string" $policy | ternary $policy (toYaml $policy) | quote }}
  {{- end }}
