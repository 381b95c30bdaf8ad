version: 1
idle: 5m
segment_size: 8M
redact: ["corp-[0-9]+", "pin=([0-9]+)"]
