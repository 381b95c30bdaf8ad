# Denies the usual credential files, wherever a policy that extends this one would allow them.
# To open one, extend that policy with, say, files.exempt: $WORKDIR/.env.development
version: 1
name: no-credentials

files:
  # These match at any depth, so renaming a directory changes nothing beneath it. What the sandbox
  # made is no credential, and that is all that lies in the private home. A home of the host's,
  # which $HOME may be for an attached workload, has no such exception.
  deny:
    - path: "**/*.env"
      only: files  # a virtualenv may have such a name
      unless: made
      # Rules with equal exceptions compile to far less than the same rules apart.
      except: &harmless
        - &home /run/bailiff-home
        - "**/.env*.{example,sample,template,dist}"
        - "**/.env.{test,testing}"
        - "**/{example,sample,template,test,go}.env"
      because: &why credentials stay out of evals
    - {path: "**/.env", only: files, unless: made, except: *harmless, because: *why}
    - {path: "**/.env.*", only: files, unless: made, except: *harmless, because: *why}
    - {path: "**/.envrc", only: files, unless: made, except: *harmless, because: *why}
    - path: "**/id_{rsa,dsa,ecdsa,ecdsa_sk,ed25519,ed25519_sk}"
      only: files
      unless: made
      except: *harmless
      because: *why
    - {path: "**/.{ssh,gnupg,aws,azure}", unless: made, except: *home, because: *why}
    - path: "**/.{netrc,git-credentials,pypirc,pgpass,vault-token}"
      unless: made
      except: *home
      because: *why
    - {path: "**/.config/{gcloud,gh}", unless: made, except: *home, because: *why}
    - {path: "**/.cargo/{credentials,credentials.toml}", unless: made, except: *home, because: *why}
    - {path: "**/.docker/config.json", unless: made, except: *home, because: *why}
    - {path: "**/.kube/config", unless: made, except: *home, because: *why}
    - {path: "/etc/{shadow,gshadow}*", because: *why}
    - {path: /etc/ssh/ssh_host_*_key, because: *why}
    - {path: /etc/ssl/private, because: *why}
    - {path: /etc/pki/tls/private, because: *why}
