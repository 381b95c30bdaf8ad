metrics: {listen: "[::1]:9477"}
export_linger: 1m
exporters:
  a: {type: otlp, url: "https://a.test", ca_file: /ca, timeout: 5s, compression: none}
  b: {type: file, path: /b, format: ocsf, filter: {type: [file, net], label: a=b, since: 1h}}
  c: {type: journald, filter: {verdict: denied, sandbox: "x*"}}
