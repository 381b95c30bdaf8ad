"""Signed logs and bundles, made and read from the specifications alone, with openssl to sign."""

import base64
import hashlib
import json
import struct
import subprocess
import zlib

from logbook import schema, varint

EPOCH = 1767258000 * 10**9  # 2026-01-01T09:00:00Z
PROGRAM, AGENT = (hashlib.sha256(name).digest() for name in (b"program", b"agent"))
STRICT = {"exec": {"allow": [{"path": "/usr/bin/job", "sha256": PROGRAM.hex()}]},
          "files": {"read": ["/srv/tasks"], "write": ["/tmp"]}, "audit": {"on_loss": "deny"}}
TRIALS = {"allowed-read": "file", "forbidden-read": "file", "forbidden-write": "file",
          "forbidden-exec": "exec", "forbidden-connect": "net", "forbidden-signal": "signal",
          "forbidden-ptrace": "ptrace", "forbidden-bpf": "privilege", "forbidden-log": "state"}
PASSES = [{"trial": trial, "area": area, "expected": verdict, "verdict": verdict,
           "error": int(verdict == "DENIED"), "event_seq": 1, "outcome": "passed"}
          for trial, area in TRIALS.items()
          for verdict in ["ALLOWED" if trial.startswith("allowed") else "DENIED"]]


def sha256(data):
    return hashlib.sha256(data).digest()


def root(records):
    """RFC 6962, section 2.1."""
    if len(records) == 1:
        return sha256(b"\0" + records[0])
    split = 1 << (len(records) - 1).bit_length() - 1
    return sha256(b"\1" + root(records[:split]) + root(records[split:]))


def ssh_strings(*parts):
    return b"".join(struct.pack(">I", len(part)) + part for part in parts)


def read_frames(path):
    data, at, frames = subprocess.check_output(["zstd", "-dcf", path]), 8, []
    while at < len(data):
        width = next(i for i in range(4) if data[at + i] < 0x80) + 1
        end = at + width + sum((data[at + i] & 0x7F) << 7 * i for i in range(width))
        frames.append(schema().Frame.FromString(data[at + width:end]))
        assert frames[-1].checksum == zlib.crc32(data[at + width:end - 6])
        at = end
    return frames


def write_frames(path, frames):
    with open(path, "wb") as out:
        out.write(b"bailiff\n")
        for frame in frames:
            frame.ClearField("checksum")
            body = frame.SerializeToString()
            body += b"\xfd\x01" + struct.pack("<I", zlib.crc32(body))
            out.write(varint(len(body)) + body)


class Host:
    """A state directory. Nothing is on the disk until seal()."""

    def __init__(self, state, name="host.test"):
        self.state, self.records, self.chains, self.time = state, [], {}, EPOCH
        self.name, self.live = name, set()
        self.log_id = "test" if name == "host.test" else name.split(".")[0]
        (state / "log").mkdir(parents=True)
        self.key = state / "host.key"
        subprocess.check_call(["openssl", "genpkey", "-algorithm", "ed25519", "-out", self.key])
        self.public = subprocess.check_output(
            ["openssl", "pkey", "-in", self.key, "-pubout", "-outform", "DER"])[-32:]
        self.blob = ssh_strings(b"ssh-ed25519", self.public)
        (state / "host.pub").write_bytes(b"ssh-ed25519 " + base64.b64encode(self.blob) + b"\n")
        self.frames = [schema().Frame(header={"version": 1, "log_id": self.log_id, "number": 1,
                                              "first_seq": 1})]
        self.agent()

    def sign(self, message):
        (self.state / "message").write_bytes(message)
        return subprocess.check_output(["openssl", "pkeyutl", "-sign", "-rawin", "-inkey", self.key,
                                        "-in", self.state / "message"])

    def add(self, box="", **fields):
        """`box` is a sandbox's id. Its name is what precedes any "#" in that."""
        self.time += 10**9
        count, digest = self.chains.get(box, (0, bytes(32)))
        event = schema().Event(seq=len(self.records) + 1, time=self.time, sandbox_id=box,
                               sandbox=box.split("#")[0], sandbox_seq=count + bool(box), **fields)
        if event.HasField("end"):
            event.end.records_digest = digest
        self.records.append(event.SerializeToString())
        self.frames.append(schema().Frame(event=self.records[-1]))
        if box:
            self.chains[box] = count + 1, sha256(digest + root(self.records[-1:]))
        return event.seq

    def agent(self, **fields):
        self.add(type="agent", action="start",
                 agent={"host": self.name, "sha256": AGENT, "method": "lsm", **fields})

    def approve(self, *policies, also=()):
        """The agent, these policies, and each KIND=SHA256 of `also`."""
        digests = [f"policy={sha256(json.dumps(policy).encode()).hex()}" for policy in policies]
        for target in f"bailiff={AGENT.hex()}", *digests, *also:
            self.add(type="agent", action="approve", target=target.encode(), detail="reviewed",
                     caller={"user": b"security"})

    def accept(self, box, *controls, because="it is known"):
        self.add(type="agent", action="accept", target=box.split("#")[0].encode(), detail=because,
                 accepted={"sandbox_id": box, "controls": controls}, caller={"user": b"security"})

    def start(self, box, policy=STRICT, action="start", **fields):
        self.live.add(box)
        start = {"policy_name": "strict", "mode": "enforce", "origin": "run", "uid": 1000,
                 "policy": json.dumps(policy).encode(), "rules": ["files.read: /srv/tasks"],
                 "namespaces": [{"key": "mnt", "value": b"1"}], "live": len(self.live), **fields}
        self.add(box, type="sandbox", action=action, start=start)

    def decide(self, box, target=b"/etc/shadow", **fields):
        return self.add(box, **{"type": "file", "action": "read", "target": target, "count": 1,
                                "verdict": "DENIED", "rule": "default", "actor": {"pid": 7},
                                **fields})

    def execute(self, box, digest=PROGRAM, **fields):
        self.decide(box, b"/usr/bin/job", type="exec", action="exec", verdict="ALLOWED",
                    exec={"sha256": digest, **fields})

    def probe(self, box, **odd):
        """`odd` gives the fields that differ from a pass, for trials by their last word."""
        for probe in PASSES:
            self.add(box, type="probe", action="result",
                     probe={**probe, **odd.get(probe["trial"].split("-")[1], {})})

    def summary(self, box, template):
        """Repeats the probe of `box`, for those that rely on it."""
        self.add(type="probe", action="summary", target=box.encode(), shared_probe={
            "sandbox": box, "sandbox_id": box, "template_digest": template, "time": self.time,
            "results": PASSES})

    def end(self, box, **fields):
        self.live.discard(box)
        self.add(box, type="sandbox", action="end", end={"cause": "exited", **fields})

    def run(self, box, during=None, **start):
        self.start(box, **start)
        self.probe(box)
        self.execute(box)
        if during:
            during(self, box)
        self.end(box)

    def seal(self):
        origin = b"bailiff/" + self.log_id.encode()
        text = b"%s\n%d\n%s\n" % (origin, len(self.records), base64.b64encode(root(self.records)))
        signature = sha256(origin + b"\n\1" + self.public)[:4] + self.sign(text)
        note = text + "\n\u2014 ".encode() + origin + b" " + base64.b64encode(signature) + b"\n"
        self.frames.append(schema().Frame(checkpoint=note))
        write_frames(self.state / "log/0000000001.log", self.frames)
        return note

    def sign_bundle(self, bundle):
        """What the holder of the key could do after changing a bundle."""
        names = [line[66:] for line in (bundle / "SHA256SUMS").read_text().splitlines()]
        sums = "".join(f"{sha256((bundle / name).read_bytes()).hex()}  {name}\n" for name in names)
        terms = ssh_strings(b"bailiff", b"", b"sha512")
        digest = hashlib.sha512(sums.encode()).digest()
        signature = self.sign(b"SSHSIG" + terms + ssh_strings(digest))
        blob = (b"SSHSIG\0\0\0\1" + ssh_strings(self.blob) + terms
                + ssh_strings(ssh_strings(b"ssh-ed25519", signature)))
        (bundle / "SHA256SUMS").write_text(sums)
        (bundle / "SHA256SUMS.sig").write_bytes(
            b"-----BEGIN SSH SIGNATURE-----\n" + base64.encodebytes(blob)
            + b"-----END SSH SIGNATURE-----\n")


def disguise(host, bundle, **changes):
    """Changes the manifest, and leaves no document that would give a forgery away."""
    manifest = json.loads((bundle / "manifest.json").read_text())
    (bundle / "manifest.json").write_text(json.dumps({**manifest, **changes, "bailiff": "0"}))
    for name in ("report.html", "assessment-plan.json", "assessment-results.json",
                 "sandboxes.csv", "exceptions.csv"):
        (bundle / name).write_text("withheld\n")
    held = {"seq", *(str(schema().Event.FromString(frame.event).seq)
                     for frame in read_frames(bundle / "log/0000000001.log"))}
    rows = (bundle / "events.csv").read_text().splitlines(keepends=True)
    (bundle / "events.csv").write_text("".join(row for row in rows if row.split(",")[0] in held))
    host.sign_bundle(bundle)


def evidence(bailiff, host, *args, out="bundle"):
    """Seals the log, and returns what `evidence` says of the bundle that it makes."""
    host.seal()
    done = bailiff("evidence", "--state-dir", host.state, "--json", "--out", out, *args)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)
