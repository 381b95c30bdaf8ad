# The settings of bailiff's agent: see bailiff(8). Restart the agent after a change.
version: 1

# How much of the log is kept. The default is all of it.
#retain_size: 20G
#retain_age: 90d
# What one sandbox's allowed operations may add to it. The default is a quarter of the free space.
#sandbox_log_limit: 5G
# What each member of the group bailiff may add to it in a day, and may hold in layers. The
# defaults are a sixteenth and a quarter of the free space.
#member_log_limit: 1G
#member_disk_limit: 50G

# Further secrets to keep out of recorded arguments.
#redact: ["ticket-[0-9a-f]{32}"]

# The proxy for policies that name none. The file holds USER:PASSWORD, and is optional.
#proxy: {url: "http://proxy.example.com:3128", file: /etc/bailiff/proxy-login}

#containers:
#  policy: container
#  choices: [/etc/bailiff/policies/build.yaml]
#  report_unconfined: true  # the default, once this section is there

#metrics: {listen: 9477}
#exporters:
#  journal: {type: journald, filter: {verdict: [denied, would-deny]}}
#  collector: {type: otlp, url: "https://otel.example.com:4318"}
#  chat: {type: webhook, format: slack, url_file: /var/lib/bailiff/slack-url}

# Services that cosign the log's checkpoints, so that it cannot be rewritten unseen.
#witnesses:
#  - url: https://witness.example.com
#    key: witness.example.com+c8020881+BFDYWOCYXsx/YEGKrwzFq1h/QsJXCohAlanozKzQ9lRc
