apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ include "bailiff.labels" . }}
spec:
  selector:
    matchLabels: {{ include "bailiff.labels" . }}
  template:
    metadata:
      labels: {{ include "bailiff.labels" . }}
      annotations:
        # With new pods, `helm --wait` sees whether the nodes took a change.
        checksum/settings: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.metrics.port | quote }}
    spec:
      hostPID: true
      # The agent listens on the node, which thus serves this pod's port.
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: node
          image: {{ required "set image.repository to where you pushed the result of `make image`" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/opt/bailiff/node/pod.sh]
          env:
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: METRICS_PORT, value: {{ .Values.metrics.port | quote }}}
            - {name: CONTAINERD_CONFIG, value: {{ .Values.containerd.config | quote }}}
            - {name: REMOVE_AFTER, value: {{ int .Values.removeAfter | quote }}}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          securityContext: {privileged: true}
          # There is no liveness probe, since systemd restarts the agent and a new pod would not.
          readinessProbe:
            exec: {command: [/opt/bailiff/node/pod.sh, ready]}
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            {{- if .Values.secretName }}
            - {name: secret, mountPath: /secret, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name }}}}
        {{- if .Values.secretName }}
        - {name: secret, secret: {secretName: {{ .Values.secretName | quote }}}}
        {{- end }}
