"""Packs a folder as an OCI image of one layer, with no container engine.

usage: oci.py FOLDER NAME:TAG ARCHITECTURE ARCHIVE PROGRAM [ARGUMENT]...

The same files give the same archive, whatever their owners and times.
"""

import gzip
import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path

MEDIA = "application/vnd.oci.image"


def _anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry


def _layer(folder: Path) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as layer:
        for path in sorted(folder.iterdir()):
            layer.add(path, path.name, filter=_anonymous)
    return out.getvalue()


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def pack(folder: Path, name: str, architecture: str, archive: Path, command: list[str]) -> None:
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind: str, content: bytes) -> dict[str, object]:
        files[f"blobs/{_digest(content).replace(':', '/')}"] = content
        return {"mediaType": f"{MEDIA}.{kind}", "digest": _digest(content), "size": len(content)}

    layer = _layer(folder)
    platform = {"architecture": architecture, "os": "linux"}
    config = {**platform, "config": {"Entrypoint": command, "Env": ["PATH=/bin"]},
              "rootfs": {"type": "layers", "diff_ids": [_digest(layer)]}}
    manifest = {"schemaVersion": 2, "mediaType": f"{MEDIA}.manifest.v1+json",
                "config": blob("config.v1+json", json.dumps(config).encode()),
                "layers": [blob("layer.v1.tar+gzip", gzip.compress(layer, 6, mtime=0))]}
    names = {"io.containerd.image.name": name,
             "org.opencontainers.image.ref.name": name.rpartition(":")[2]}
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [{
        **blob("manifest.v1+json", json.dumps(manifest).encode()), "platform": platform,
        "annotations": names}]}).encode()
    with tarfile.open(archive, "w") as out:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            out.addfile(entry, io.BytesIO(content))


if __name__ == "__main__":
    if len(sys.argv) < 6:
        sys.exit(__doc__)
    pack(Path(sys.argv[1]), sys.argv[2], sys.argv[3], Path(sys.argv[4]), sys.argv[5:])
