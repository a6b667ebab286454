#!/usr/bin/env python3
"""Runs a command in a Postern sandbox. It needs Python 3.8 or later, and the mailbox.

    launch.py [--mailbox DIR] [--home NAME] [--timeout SECONDS] [--] COMMAND...

Output is shown as it comes, a piped stdin is passed on, and Ctrl-C cancels. As a module:

    result = launch.run(["npm", "test"], stdin=io.BytesIO(b"input"), cancel=threading.Event())
"""

import argparse
import codecs
import contextlib
import json
import os
import re
import signal
import stat
import sys
import threading
import time
from pathlib import Path

LOOK_S = 0.01
LEASE_S = 10
# Long enough for a watcher to be restarted. The next one answers what the last one left.
PATIENCE_S = 60
CHUNK_BYTES = 256 * 1024
# How far stdin may run ahead of the command, so that an endless input cannot fill the mailbox's disk.
AHEAD_BYTES = 32 * 1024 * 1024


class PosternError(Exception):
    """No answer will come, or none that is right."""


class Screen:
    """A terminal that gets only text and colours, since other sequences can set the clipboard or read files."""

    UNFINISHED = re.compile(r"\x1b(\[[0-9;:]{0,64})?\Z")
    COLOUR_OR_CONTROL = re.compile(r"(\x1b\[[0-9;:]*m)|[\x00-\x06\x0b\x0c\x0e-\x1f\x7f-\x9f]")

    def __init__(self, terminal):
        self.terminal, self.held = terminal, ""
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.flush = terminal.flush

    def write(self, chunk):
        text = self.held + self.decoder.decode(chunk)
        unfinished = self.UNFINISHED.search(text)
        end = unfinished.start() if unfinished else len(text)
        self.held = text[end:]
        self.terminal.write(self.COLOUR_OR_CONTROL.sub(r"\1", text[:end]).encode())


def own_sink(stream):
    return Screen(stream.buffer) if stream.isatty() else stream.buffer


def read_json(path):
    """The file's content, or an empty dict while it is missing or not yet whole."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


class Watcher:
    """Follows host.json, whose beat changes for as long as a watcher lives."""

    def __init__(self, mailbox, patience):
        self.mailbox, self.patience = mailbox, patience
        self.beat, self.beat_at = None, time.monotonic()

    def look(self):
        host = read_json(self.mailbox / "host.json")
        beat = (host.get("instance"), host.get("beat"))
        if beat != self.beat:
            self.beat, self.beat_at = beat, time.monotonic()
        elif time.monotonic() - self.beat_at > self.patience:
            raise PosternError(f"no watcher is serving {self.mailbox}: start `postern watch`, or check --mailbox")
        return host


class Request:
    """The files of one request. Creating its .ctl is what reserves the number."""

    def __init__(self, mailbox, first):
        self.mailbox, self.n = mailbox, first
        self.lock = threading.Lock()
        self.input_error = None
        while not self.reserve():
            self.n += 1

    def file(self, part):
        return self.mailbox / f"req-{self.n}.{part}"

    def create(self, part, mode="xb"):
        file = open(self.file(part), mode, buffering=0)
        os.fchmod(file.fileno(), 0o644)  # The watcher may be another user.
        return file

    def reserve(self):
        try:
            self.controls = self.create("ctl")
        except FileExistsError:
            return False
        if not any(os.path.lexists(self.file(part)) for part in ("json", "exit")):
            return True
        self.controls.close()
        self.remove("ctl")
        return False

    def publish(self, fields):
        with self.create("json.tmp", "wb") as draft:
            draft.write(json.dumps(fields).encode())
        self.file("json.tmp").rename(self.file("json"))

    def control(self, action, **fields):
        with self.lock:
            if not self.controls.closed:
                self.controls.write(json.dumps({"action": action, **fields}).encode() + b"\n")

    def renew(self):
        while not self.controls.closed:
            self.control("renew")
            time.sleep(LEASE_S / 5)

    def feed(self, source, sink):
        """Appends all of source to .in. If that fails, the run is stopped rather than given a part."""
        try:
            with sink:
                while not self.controls.closed and (chunk := source.read(CHUNK_BYTES)):
                    while chunk:
                        chunk = chunk[sink.write(chunk) :]
                    while not self.controls.closed and sink.tell() - self.taken() > AHEAD_BYTES:
                        time.sleep(LOOK_S)
                self.control("eof", bytes=sink.tell())
        except Exception as error:
            self.input_error = error
            self.remove("in")  # On a full disk, this makes room for the abort and the answer.
            self.control("abort")

    def taken(self):
        return read_json(self.file("progress")).get("inBytes", 0)

    def copy(self, part, offset, sink):
        """Passes on one chunk of output, and returns its size."""
        try:
            with open(self.file(part), "rb") as output:
                output.seek(offset)
                chunk = output.read(CHUNK_BYTES)
        except FileNotFoundError:
            return 0
        sink.write(chunk)
        sink.flush()
        return len(chunk)

    def close(self):
        with self.lock:
            self.controls.close()

    def remove(self, *parts):
        for part in parts:
            with contextlib.suppress(FileNotFoundError):
                self.file(part).unlink()


def follow(request, watcher, session, sinks, cancel):
    copied = {"out": 0, "err": 0}
    cancelled = False
    while True:
        if cancel.is_set() and not cancelled:
            request.control("abort")
            cancelled = True
        result = read_json(request.file("result")) if os.path.lexists(request.file("exit")) else {}
        before = dict(copied)
        for part, sink in sinks.items():
            copied[part] += request.copy(part, copied[part], sink)
        # A share may show .exit before the last bytes, so the result counts them.
        whole = result and all(copied[part] >= result[f"{part}Bytes"] for part in copied)
        if copied != before and not whole:
            continue
        if watcher.look().get("session", session) != session:
            raise PosternError("a watcher cleared the mailbox and began a new session: run the request again")
        if whole:
            return result
        time.sleep(LOOK_S)


def run(argv, *, mailbox=None, stdin=None, stdout=None, stderr=None, cancel=None, patience=PATIENCE_S, **fields):
    """Runs argv and returns its result, which has "exit", and "error" and "message" if Postern stopped it.

    The three streams are binary files. Setting the event `cancel` stops the run. Other keywords are request fields.
    """
    mailbox = Path(mailbox or os.environ.get("POSTERN_MAILBOX") or "/run/memory")
    cancel = cancel or threading.Event()
    if not mailbox.is_dir():
        raise PosternError(f"the mailbox {mailbox} is not a folder: mount it, or check --mailbox")
    watcher = Watcher(mailbox, patience)
    while (host := watcher.look()).get("state") != "ready" or (mailbox / "done").exists():
        if cancel.wait(LOOK_S):
            raise PosternError("cancelled while waiting for a watcher")

    request = Request(mailbox, host["next"])
    try:
        threading.Thread(target=request.renew, daemon=True).start()
        if stdin:
            threading.Thread(target=request.feed, args=(stdin, request.create("in")), daemon=True).start()
            fields.update(stdin=True, progress=True)
        request.publish({"argv": argv, "inherit": True, "leaseMs": LEASE_S * 1000, **fields})
        sinks = {"out": stdout or own_sink(sys.stdout), "err": stderr or own_sink(sys.stderr)}
        result = follow(request, watcher, host["session"], sinks, cancel)
    except BaseException:
        request.control("abort")
        raise
    finally:
        request.close()
    if not result.get("attached"):
        request.remove("in", "ctl", "out", "err", "progress", "result")
    if request.input_error:
        raise PosternError(f"stdin could not be passed on: {request.input_error}") from request.input_error
    return result


def main():
    parser = argparse.ArgumentParser(description="Run a command in a Postern sandbox.")
    parser.add_argument("--mailbox", help="the shared folder (default: $POSTERN_MAILBOX, or /run/memory)")
    parser.add_argument("--home", help="the private home to use")
    parser.add_argument("--timeout", type=float, help="stop the command after this many seconds")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    flags = parser.parse_args()
    argv = flags.command[1:] if flags.command[:1] == ["--"] else flags.command
    if not argv:
        parser.error("name a command")
    fields = {}
    if flags.home is not None:
        fields["home"] = f"state/sandbox/{flags.home}"
    if flags.timeout is not None:
        fields["timeoutMs"] = round(flags.timeout * 1000)

    cancel = threading.Event()
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, lambda *_: cancel.set())
    piped = sys.stdin is not None and not stat.S_ISCHR(os.fstat(0).st_mode)
    try:
        result = run(argv, mailbox=flags.mailbox, stdin=sys.stdin.buffer.raw if piped else None, cancel=cancel, **fields)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would report it again as it exits.
        return 128 + signal.SIGPIPE
    except (PosternError, OSError) as error:
        print(f"postern: {error}", file=sys.stderr)
        return 125
    # The message of a request that never started is its stderr already.
    if "message" in result and result["errBytes"] != len(f"postern: {result['message']}\n".encode()):
        print(f"postern: {result['message']}", file=sys.stderr)
    return result["exit"]


if __name__ == "__main__":
    sys.exit(main())
