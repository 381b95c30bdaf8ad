version: 1
files:
  read: &a [/a, /b]
  deny: [{path: *a}]
