"""Read back an offline wandb run: a LevelDB-style log of protobuf records."""

import json
import struct

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32_768, 7


def _records(path):
    data, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(data):
        if (room := BLOCK - at % BLOCK) < HEADER:
            at += room
            continue
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + HEADER : at + HEADER + size]
        at += HEADER + size
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pending)
            pending = b""


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def read_runs(folder):
    """One dict for each launch in a job's folder."""
    runs = []
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        run = {"config": {}, "summary": {}, "history": [], "exit_code": None, "folder": path.parent}
        for record in _records(path):
            match record.WhichOneof("record_type"):
                case "run":
                    run |= {"id": record.run.run_id, "group": record.run.run_group}
                    run["resume"] = record.run.resume
                case "config" | "summary" as kind:
                    run[kind] |= _values(getattr(record, kind).update)
                case "history":
                    run["history"].append(_values(record.history.item))
                case "exit":
                    run["exit_code"] = record.exit.exit_code
        runs.append(run)
    return runs
