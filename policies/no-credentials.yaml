# Denies the usual credential files, wherever a policy that extends this one would allow them.
version: 1
name: no-credentials

files:
  # These match at any depth, so renaming a directory changes nothing beneath it. The private
  # $HOME starts empty: whatever is there, the workload made.
  deny:
    - path: "**/.env"
      only: files  # a virtualenv may have this name
      except: $HOME
      because: &why credentials stay out of evals
    - path: "**/.env.*"
      only: files
      except: [$HOME, "**/.env*.{example,sample,template,dist}"]
      because: *why
    - path: "**/id_{rsa,dsa,ecdsa,ecdsa_sk,ed25519,ed25519_sk}"
      only: files
      except: $HOME
      because: *why
    - {path: "**/.{ssh,gnupg,aws,azure}", except: $HOME, because: *why}
    - {path: "**/.{netrc,git-credentials,pypirc,pgpass,vault-token}", except: $HOME, because: *why}
    - {path: "**/.config/{gcloud,gh}", except: $HOME, because: *why}
    - {path: "**/.cargo/{credentials,credentials.toml}", except: $HOME, because: *why}
    - {path: "**/.docker/config.json", except: $HOME, because: *why}
    - {path: "**/.kube/config", except: $HOME, because: *why}
    - {path: "/etc/{shadow,gshadow}*", because: *why}
    - {path: /etc/ssh/ssh_host_*_key, because: *why}
    - {path: /etc/ssl/private, because: *why}
    - {path: /etc/pki/tls/private, because: *why}
