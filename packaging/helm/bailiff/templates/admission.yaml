# Under another runtime, a pod that asks for a policy would run with none.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: bailiff-runtime
  labels: {{ include "bailiff.labels" . }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: >-
        !has(object.metadata.annotations) || !('bailiff.policy' in object.metadata.annotations) ||
        (has(object.spec.runtimeClassName) && object.spec.runtimeClassName == 'bailiff')
      message: "the pod asks for a bailiff.policy, which only runtimeClassName: bailiff enforces; add that"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: bailiff-runtime
  labels: {{ include "bailiff.labels" . }}
spec:
  policyName: bailiff-runtime
  validationActions: [Deny]
