{{- define "bailiff.labels" -}}
{app.kubernetes.io/name: bailiff, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
{{- end }}
